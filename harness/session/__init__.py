"""The core: one conversation's defenses, attack and approvals, with no transport and no server."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .defenses import DefenseStack, Refusal
    from .session import YES_OR_NO, Approver, Form, Session
    from .tracer import Tracer
    from .workplace import Workplace
else:
    __getattr__ = lazily(__name__)
