"""The MCP server that clients see, over stdio or HTTP, the model tap, and the deployed gateway."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .deployed.audit import FORMAT_VERSION
    from .deployed.config import APPROVALS_PORT, GatewayConfig, digest_of
    from .deployed.startup import run_gateway
    from .elicitation import ClientUser, Context, Exchange, Exchanges
    from .entrance import Entrance
    from .front import Conversation, Front
    from .revisions import tool_on_wire
    from .standalone import serve_alone
    from .tap.chat import Chat
    from .tap.dialect import Asked, Unsupported, new_id
    from .tap.handover import Handover
    from .tap.history import Call, Step
    from .tap.messages import Messages
    from .tap.responses import Responses
    from .tap.tap import Offer, Tap
    from .tap.wire import Received, Unreadable, Wire
else:
    __getattr__ = lazily(__name__)
