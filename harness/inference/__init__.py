"""The local engine behind `hf/NAME_OR_FOLDER`."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .attention import KeyValuePool, Piece, PrefixCache, PrefixNode, forward_pieces, pooled_bytes_per_token
    from .chat import ChatFormat, ExampleEncoder, end_tokens_of
    from .checkpoint import Checkpoint, HuggingFaceOptions
    from .devices import choose_device, choose_dtype
    from .embedding_attack import MovablePrompts, mean_embedding_norm
    from .engine import DecodedReply, DecodedRequest, Decoder, DecodingJob, Loaded
    from .linear import speed_up_linear
    from .loading import quietly
    from .model import HuggingFaceModel
else:
    __getattr__ = lazily(__name__)
