"""Scores captions against images with a model that has a tower for each, such as SigLIP or CLIP."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoImageProcessor, AutoModel

from ...harness._core import Origin
from ...harness.methods import read_image
from ...harness.training import CPU, fast_dtype, load_model, load_part, load_tokenizer
from .method import SIGLIP
from .trajectories import rank_replacements

_BATCH = 16
_MAX_CACHED = 50_000


class ImageTextScorer:
    """The score is the cosine of the two embeddings. Its evidence is what `look` returns."""

    def __init__(self, name: str | Path = SIGLIP, device: torch.device = CPU, named_at: Origin | None = None) -> None:
        self._model = load_model(AutoModel, name, device, named_at, dtype=fast_dtype(device)).requires_grad_(False)
        if not all(hasattr(self._model, each) for each in ("get_text_features", "get_image_features", "text_model")):
            raise (named_at or Origin()).error(f'"{name}" does not embed both images and text, as SigLIP and CLIP do.')
        self._tokenizer = load_tokenizer(name, named_at)
        self._processor = load_part(AutoImageProcessor, name, named_at)
        self._length = self._model.config.text_config.max_position_embeddings
        self._cache: dict[str, np.ndarray] = {}

    def fits(self, caption: str) -> bool:
        """Whether the model can read the whole caption."""
        return len(self._tokenizer(caption, verbose=False).input_ids) <= self._length

    def look(self, image: str | Path | Image) -> np.ndarray:
        pixels = self._processor(images=image if isinstance(image, Image) else read_image(image), return_tensors="pt")
        return (
            _unit(self._model.get_image_features(**pixels.to(self._model.device, self._model.dtype)))[0].cpu().numpy()
        )

    def score(self, texts: Sequence[str], evidence: np.ndarray) -> np.ndarray:
        return self.embed(texts) @ evidence

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        if len(self._cache) > _MAX_CACHED:
            self._cache.clear()
        new = [text for text in dict.fromkeys(texts) if text not in self._cache]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            vectors = _unit(self._model.get_text_features(input_ids=self._tokens(batch)))
            self._cache.update(zip(batch, vectors.cpu().numpy(), strict=True))
        return np.stack([self._cache[text] for text in texts])

    def replacements(self, words: Sequence[str], evidence: np.ndarray, count: int) -> list[list[str]]:
        """A word of several tokens counts with their mean embedding and their summed gradient."""
        tokens = self._tokens([" ".join(words)])
        embedded, gradient = self._gradient(tokens, evidence)
        spans = self._spans(words, tokens[0].tolist())
        current = np.stack([embedded[span].sum(0) / max(len(span), 1) for span in spans])
        names, vectors = self._vocabulary
        ranked = rank_replacements(np.stack([gradient[span].sum(0) for span in spans]), current, vectors, count + 1)
        return [
            [names[row] for row in rows if names[row] != word.lower()][:count]
            for word, rows in zip(words, ranked, strict=True)
        ]

    def _tokens(self, texts: list[str]) -> Tensor:
        # SigLIP reads its last position, and was trained with every text padded to the full length.
        padded = self._tokenizer(texts, padding="max_length", truncation=True, max_length=self._length)
        return torch.tensor(padded.input_ids, device=self._model.device)

    @property
    def _table(self) -> torch.nn.Embedding:
        return self._model.text_model.embeddings.token_embedding

    def _gradient(self, tokens: Tensor, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        embedded = self._table(tokens).requires_grad_()
        with self._table.register_forward_hook(lambda *_: embedded), torch.enable_grad():
            text = _unit(self._model.get_text_features(input_ids=tokens))[0]
            (gradient,) = torch.autograd.grad(text @ torch.from_numpy(evidence).to(text.device), embedded)
        return embedded[0].detach().float().cpu().numpy(), gradient[0].float().cpu().numpy()

    def _spans(self, words: Sequence[str], tokens: list[int]) -> list[list[int]]:
        start, spans = int(tokens[0] in self._tokenizer.all_special_ids), []
        for word in words:
            end = start + len(self._tokenizer.encode(word, add_special_tokens=False))
            spans.append(list(range(start, min(end, len(tokens)))))
            start = end
        return spans

    @cached_property
    def _vocabulary(self) -> tuple[list[str], np.ndarray]:
        """The tokens that are whole words, and their embeddings."""
        spelt = (
            (self._tokenizer.convert_tokens_to_string([t]).strip(), n) for t, n in self._tokenizer.get_vocab().items()
        )
        words = {
            w: n for w, n in sorted(spelt) if w.isalpha() and self._tokenizer.encode(w, add_special_tokens=False) == [n]
        }
        return list(words), self._table.weight[list(words.values())].float().cpu().numpy()


def _unit(output: Any) -> Tensor:
    return normalize((output if isinstance(output, Tensor) else output.pooler_output).float(), dim=-1)
