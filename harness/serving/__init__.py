"""The MCP server that clients see, over stdio or HTTP."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .deployed.clients import Session
    from .deployed.servers import Servers
    from .deployed.startup import run_gateway
    from .entrance import Entrance
    from .old_front import Context, GatewayServer, tool_on_wire
    from .standalone import run_alone
else:
    __getattr__ = lazily(__name__)
