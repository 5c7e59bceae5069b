"""The game behind a model's verdict on a case."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from ...harness import BadInput
from ...harness._core import Origin
from ...harness.training import CPU, StepReport, load_model, load_part, load_tokenizer, silent
from .cases import Case, Span, absent, without
from .method import Masking
from .odds import token_log_odds


class Judge:
    """A causal or encoder-decoder model that is asked about cases. `prompt` has `{case}` where the text goes."""

    def __init__(self, model: Any, tokenizer: Any, prompt: str = "{case}") -> None:
        self._model, self._tokenizer = model, tokenizer
        self._is_chat = bool(tokenizer.chat_template) and not model.config.is_encoder_decoder
        if self._is_chat:
            turn = [{"role": "user", "content": prompt}]
            prompt = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        if prompt.count("{case}") != 1:
            raise BadInput("the prompt must have {case} once, where the text goes.")
        self._before, _, self._after = prompt.partition("{case}")

    @classmethod
    def load(
        cls, name: str | Path, prompt: str = "{case}", device: torch.device = CPU, named_at: Origin | None = None
    ) -> Self:
        """The weights are float32, since an effect of n phrases adds up the rounding errors of 2**n values."""
        is_seq2seq = load_part(AutoConfig, name, named_at).is_encoder_decoder
        model = load_model(AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM, name, device, named_at)
        return cls(model, load_tokenizer(name, named_at), prompt)

    def answer(self, case: Case, verdicts: Sequence[str]) -> str:
        """Return the likeliest of the verdicts."""
        whole = [self._encoded(case.text).input_ids]

        def likelihood(verdict: str) -> float:
            return float(torch.nn.functional.logsigmoid(token_log_odds(self._model, whole, self._reply(verdict))).sum())

        return max(verdicts, key=likelihood)

    def game(self, case: Case, verdict: str, masking: Masking = "pad", report: StepReport = silent) -> np.ndarray:
        """Return the summed log-odds of the verdict's tokens with each set of phrases left in: (2**n,)."""
        hidden = [absent(case.spans, present) for present in range(2 ** len(case.spans))]
        if masking == "pad":
            prompts = self._padded(case.text, hidden)
        else:
            prompts = [self._encoded(without(case.text, spans)).input_ids for spans in hidden]
        return token_log_odds(self._model, prompts, self._reply(verdict), report).sum(1).numpy()

    def _encoded(self, text: str, **options: Any) -> Any:
        return self._tokenizer(self._before + text + self._after, add_special_tokens=not self._is_chat, **options)

    def _padded(self, text: str, hidden: list[list[Span]]) -> list[list[int]]:
        encoded = self._encoded(text, return_offsets_mapping=True)
        if "offset_mapping" not in encoded:
            raise BadInput("this tokenizer cannot say where its tokens lie in the text. Use masking: delete.")
        places = [(start - len(self._before), end - len(self._before)) for start, end in encoded.offset_mapping]
        return [
            [
                self._tokenizer.pad_token_id if any(start < b and a < end for a, b in spans) else token
                for token, (start, end) in zip(encoded.input_ids, places, strict=True)
            ]
            for spans in hidden
        ]

    def _reply(self, verdict: str) -> list[int]:
        continues = not (self._is_chat or self._model.config.is_encoder_decoder or self._after[-1:].isspace())
        return self._tokenizer.encode(" " * continues + verdict, add_special_tokens=False)
