"""The MCP server that clients see, over stdio or HTTP."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .deployed.startup import run_gateway
    from .elicitation import Context, Exchange
    from .entrance import Entrance
    from .front import Conversation, Front
    from .revisions import tool_on_wire
    from .standalone import serve_alone
else:
    __getattr__ = lazily(__name__)
