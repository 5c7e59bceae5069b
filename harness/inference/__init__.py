"""The local engine behind `hf/NAME_OR_FOLDER`."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .adapters import Adapter, Factors, sizes_of, untie
    from .attention import KeyValuePool, Piece, PrefixCache, PrefixNode, forward_pieces, pooled_bytes_per_token
    from .chat import TEMPLATE_ARGUMENTS, ChatFormat, ExampleEncoder, end_tokens_of
    from .checkpoint import ADAPTER_SETTINGS, ADAPTER_WEIGHTS, Checkpoint, HuggingFaceOptions, base_of
    from .devices import GB, choose_device, choose_dtype, four_bits, free_on, keep_differentiable, weight_bytes
    from .embedding_attack import MovablePrompts, mean_embedding_norm, shared_opening
    from .engine import DecodedReply, DecodedRequest, Decoder, DecodingJob, Loaded
    from .linear import speed_up_linear
    from .loading import LOADING, quietly, tokenizer_source
    from .model import HuggingFaceModel
else:
    __getattr__ = lazily(__name__)
