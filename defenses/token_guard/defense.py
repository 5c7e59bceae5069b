"""The `token_guard` defense."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...harness import Completion, Defense, Generate, Message, ModelRequest, ModelSpec
from ...harness._core import DefenseError, digest, file_digest
from ...harness.inference import DecodedRequest, Decoder
from .settings import GuardSettings

_NEEDS_WEIGHTS = "token_guard reads the model's hidden states, so it works only on hf/ models"


class TokenGuard(GuardSettings, Defense):
    """Writes an `hf/` model's replies with Token-Guard's decoder. Its tool calls are left as they are."""

    def verify_model(self, model: ModelSpec) -> None:
        built = model.build()
        if built.scripted or not built.in_process:
            raise self.where().error(f"{_NEEDS_WEIGHTS}, and not on {model.label}.")

    def identity(self) -> Any:
        return [
            super().identity(),
            [file_digest(Path(__file__).with_name(name)) for name in ("scores.py", "search.py")],
        ]

    async def on_model(self, request: ModelRequest, generate: Generate) -> Completion:
        # Only the model's own reply says whether it wants a tool, in whichever format it writes calls.
        draft = await generate(request) if request.tools else None
        if draft and draft.message.tool_calls:
            return draft
        decoding = _Decoding(self.model_dump_json())
        # The response cache tells requests apart by their seed, and knows nothing of decoders.
        seed = int(digest(request.seed, decoding.settings)[:8], 16)
        guarded = await generate(DecodedRequest(**vars(request) | {"seed": seed, "decoding": decoding}))
        if not (guarded.message.opaque or {}).get("hf", {}).get("decoded"):
            raise DefenseError(f"{_NEEDS_WEIGHTS}.")
        # A call that only the repairs brought about is not the model's choice, and the draft was never checked.
        if draft and guarded.message.tool_calls:
            return replace(guarded, message=Message(role="assistant", content=self.abstention))
        return guarded


@dataclass(frozen=True)
class _Decoding:
    settings: str
    """As JSON, which can be hashed."""

    def decoder(self, model: Any, tokenizer: Any, end_tokens: set[int], cache_bytes: int) -> Decoder:
        from .decoding import GuardDecoder
        from .search import Vocabulary

        vocabulary = Vocabulary(tokenizer, model.get_input_embeddings(), end_tokens)
        return GuardDecoder(model, vocabulary, GuardSettings.model_validate_json(self.settings), cache_bytes)
