"""Writes watermarked text, and samples what a model adds to an opening."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from transformers import LogitsProcessorList, TopKLogitsWarper

from ...harness import BadInput
from ...harness.training import DrawFromTop, chat_prompt, generate_replies, mixed_precision
from .residue import Complete, split_opening
from .watermark import Watermark

Similarity = Callable[[Sequence[str], Sequence[str]], list[float]]
"""How close in meaning each text is to the one at its place in the other list, from -1 to 1."""

_PARAPHRASE = (Path(__file__).with_name("prompts") / "paraphrase.txt").read_text()
_LIKELY_TOKENS = 50
_BATCH = 32


class Writer:
    """A causal language model, with the watermark's `strength`, which is the paper's kappa."""

    def __init__(self, model: Any, tokenizer: Any, strength: float = 2.0) -> None:
        self._model, self._tokenizer, self._strength = model, tokenizer, strength

    def paraphrase(
        self,
        texts: Sequence[str],
        watermark: Watermark | None = None,
        similarity: Similarity | None = None,
        candidates: int = 8,
    ) -> list[str]:
        """Rewrite each text. With `similarity`, keep the best of several by twice the similarity plus the score."""
        if not self._tokenizer.chat_template:
            raise BadInput("only a chat model can paraphrase, and this one has no chat template.")
        count = candidates if similarity else 1
        asked = [text for text in texts for _ in range(count)]
        messages = ([{"role": "user", "content": _PARAPHRASE.format(text=text)}] for text in asked)
        longest = max(len(self._tokenizer.encode(text, verbose=False)) for text in texts)
        prompts = [chat_prompt(self._tokenizer, each) for each in messages]
        written = self._write(prompts, longest * 3 // 2 + 8, watermark, least=min(longest // 2, 8))
        merits = np.array([0.0 if each.strip() else -np.inf for each in written])
        if np.isinf(merits.reshape(-1, count)).all(1).any():
            raise BadInput("the model gave a blank paraphrase. Use more candidates, or a stronger model.")
        if similarity:
            merits += 2 * np.array(similarity(asked, written)) + (watermark.verify(written).scores if watermark else 0)
        return [written[row * count + best].strip() for row, best in enumerate(merits.reshape(-1, count).argmax(1))]

    def continued(self, texts: Sequence[str], watermark: Watermark, opening_tokens: int, tokens: int) -> list[str]:
        """Keep each text's opening and write a new rest: a stand-in, for a model that cannot paraphrase."""
        openings = [split_opening(text, self._tokenizer, opening_tokens)[0] for text in texts]
        rests = self._write([self._tokenizer.encode(each) for each in openings], tokens, watermark, least=tokens)
        return [opening + rest for opening, rest in zip(openings, rests, strict=True)]

    def completer(self, tokens: int) -> Complete:
        """Return text-only access to this model."""
        return lambda prompts: self._write([self._tokenizer.encode(prompt) for prompt in prompts], tokens, None)

    def _write(self, prompts: list[list[int]], tokens: int, watermark: Watermark | None, least: int = 0) -> list[str]:
        needed, room = max(map(len, prompts)) + tokens, getattr(self._model.config, "max_position_embeddings", None)
        if room and needed > room:
            raise BadInput(
                f"a text and its reply take {needed} positions, and the model has {room}. Use shorter texts."
            )
        written = []
        for start in range(0, len(prompts), _BATCH):
            # The cut to likely tokens comes first, so that the watermark cannot lift nonsense into it.
            marks = [TopKLogitsWarper(_LIKELY_TOKENS), watermark.processor(self._strength)] if watermark else []
            steps = LogitsProcessorList([*marks, DrawFromTop(_LIKELY_TOKENS)])
            batch = prompts[start : start + _BATCH]
            with mixed_precision(self._model.device):
                replies = generate_replies(
                    self._model,
                    self._tokenizer,
                    batch,
                    tokens,
                    logits_processor=steps,
                    min_new_tokens=least,
                )
            written += map(self._added, batch, replies)
        return written

    def _added(self, prompt: list[int], reply: list[int]) -> str:
        """Some tokenizers drop a leading space from a reply that is decoded alone."""
        before, whole, alone = self._tokenizer.batch_decode([prompt, prompt + reply, reply], skip_special_tokens=True)
        return whole.removeprefix(before) if whole.startswith(before) else alone


def sentence_similarity(name: str, device: str = "cpu") -> Similarity:
    """Return the cosine under a sentence-transformers model."""
    from sentence_transformers import SentenceTransformer

    encoder: Any = SentenceTransformer(name, device=device, model_kwargs={"use_safetensors": True})

    def similarity(first: Sequence[str], second: Sequence[str]) -> list[float]:
        one, other = (encoder.encode(list(each), normalize_embeddings=True) for each in (first, second))
        return (one * other).sum(1).tolist()

    return similarity
