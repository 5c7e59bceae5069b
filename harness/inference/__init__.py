"""The local engine behind `hf/NAME_OR_FOLDER`."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .attention import KeyValuePool, Piece, forward_pieces, pooled_bytes_per_token
    from .chat import FORMAT_VERSION, ChatFormat
    from .checkpoint import Checkpoint
    from .custom import DecodedRequest
    from .devices import choose_device, choose_dtype
    from .embedding_attack import MovablePrompts, mean_embedding_norm
    from .encoding import ExampleEncoder
    from .engine import DecodedReply, Decoder, DecodingJob
    from .linear import speed_up_linear
    from .model import HuggingFaceModel
    from .options import HuggingFaceOptions
    from .prefix_cache import PrefixCache, PrefixNode
else:
    __getattr__ = lazily(__name__)
