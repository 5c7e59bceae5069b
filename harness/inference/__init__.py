"""The local engine behind `hf/NAME_OR_FOLDER`."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .attention import Piece, Pool, forward, pooled_bytes_per_token
    from .chat import FORMAT_VERSION, Chat
    from .checkpoint import Checkpoint
    from .custom import DecodedRequest
    from .devices import choose_device, choose_dtype
    from .embedding_attack import Prompts, mean_embedding_norm
    from .encoding import Encoder
    from .engine import Decoder, Job, Reply
    from .linear import speed_up
    from .model import HuggingFaceModel
    from .options import Options
    from .prefix_cache import Node, PrefixCache
else:
    __getattr__ = lazily(__name__)
