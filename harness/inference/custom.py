"""Lets a defense bring its own way of decoding, which runs in the engine's thread on the weights already loaded."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol

from .._core import ModelError
from ..record import ModelRequest
from .engine import DecodedReply, Decoder, DecodingJob


class Decoding(Hashable, Protocol):
    """Requests with equal ones share a decoder."""

    def decoder(self, model: Any, tokenizer: Any, end_tokens: set[int], cache_bytes: int) -> Decoder: ...


@dataclass(frozen=True)
class DecodedRequest(ModelRequest):
    """Other providers take it for a plain request, so look for `decoded` in the reply's `opaque["hf"]`."""

    decoding: Decoding = field(kw_only=True)


class Decoders:
    """Gives each job to the decoder that it asks for."""

    def __init__(self, usual: Decoder, build: Callable[[Decoding], Decoder]) -> None:
        self._decoders: dict[Decoding | None, Decoder] = {None: usual}
        self._build = build

    def step(self, jobs: list[DecodingJob]) -> dict[DecodingJob, DecodedReply | ModelError]:
        ended: dict[DecodingJob, DecodedReply | ModelError] = {}
        for decoding in dict.fromkeys(job.query.decoding for job in jobs):
            if decoding not in self._decoders:
                self._decoders[decoding] = self._build(decoding)
            ended |= self._decoders[decoding].step([job for job in jobs if job.query.decoding == decoding])
        return ended

    def reset(self) -> None:
        for decoder in self._decoders.values():
            decoder.reset()
