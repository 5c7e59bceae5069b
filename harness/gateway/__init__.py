"""Connections to MCP servers, and the gateway that takes a session to them."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .connection import Connection, Notice, own_meta
    from .documents import Documents
    from .fork.forker import Forker
    from .gateway import Aliases, Gateway
    from .jsonrpc import CLOSED, Params, encoded, error_answer
    from .oauth import OAuth, state_folder
    from .pages import waited_for_a_page
    from .questions import Caller
    from .sandbox import is_off, program_files, refusal
    from .secrets import Blanker, blanker_for, blanker_of, passed_on_a_key, redactor_for, redactor_of, without_keys
    from .standing import Subscription, is_as_severe
    from .upstream import Keeper, Launcher, Link, Upstream
else:
    __getattr__ = lazily(__name__)
