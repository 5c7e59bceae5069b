"""The agents that can be tested."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .context import AgentContext
    from .endings import NO_REPLY, is_blank, require_reply
    from .forms import FORM_TOOL, ModelFiller, is_about_a_form
    from .served import ServedStage
    from .tap import NativeTools
else:
    __getattr__ = lazily(__name__)
