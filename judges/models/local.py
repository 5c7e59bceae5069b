"""Runs judges' own Hugging Face models in this process. Each is loaded once."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, TypeVar

from pydantic import field_validator

from ...harness import BadInput, Inventory, Judge, ModelSpec, Unreadable
from ...harness._core import describe
from ...harness.inference import Checkpoint
from ...harness.inference import HuggingFaceOptions as Options

T = TypeVar("T")
_WORKER = ThreadPoolExecutor(1, "judge")
"""One thread: torch spreads each call over the cores, and a tokenizer cannot serve two calls at once."""
_KEPT = 4
_loaded: dict[str, "LocalModel"] = {}


@dataclass
class LocalModel:
    tokenizer: Any
    network: Any
    memo: dict[Any, Any] = field(default_factory=dict)
    """For what a judge computes once from these weights."""

    @property
    def window(self) -> int:
        """The most tokens that it reads at once."""
        positions = getattr(self.network.config.get_text_config(), "max_position_embeddings", None) or 512
        return min(self.tokenizer.model_max_length, positions)

    def forward(self, inputs: Any, **options: Any) -> Any:
        names = self.tokenizer.model_input_names
        return self.network(**{n: inputs[n].to(self.network.device) for n in names if n in inputs}, **options)

    def classify(self, text: str, paired_with: str | None = None) -> Any:
        """Return logits with one row for each overlapping window of `text`."""
        import torch

        cut = {"truncation": "only_first", "max_length": self.window, "stride": self.window // 4}
        texts = [each.encode(errors="replace").decode() for each in (text, paired_with) if each is not None]
        found = self.tokenizer(*texts, return_overflowing_tokens=True, split_special_tokens=True, **cut)
        names = [name for name in self.tokenizer.model_input_names if name in found]
        rows = ({name: torch.tensor([found[name][n]]) for name in names} for n in range(len(found["input_ids"])))
        logits = torch.cat([self.forward(row).logits for row in rows]).float().cpu()
        if not logits.isfinite().all():
            raise Unreadable("the model's output is not a number. Try params: {dtype: float32}")
        return logits

    def generate(self, inputs: Any, limit: int) -> tuple[list[int], Any]:
        """Decode greedily. Return the new tokens, and one row of logits for each."""
        import torch

        prompt = inputs["input_ids"].to(self.network.device)
        greedy = {"do_sample": False, "temperature": None, "top_p": None, "max_length": None, "max_new_tokens": limit}
        outputs = {"return_dict_in_generate": True, "output_logits": True, "pad_token_id": 0}
        done = self.network.generate(prompt, attention_mask=torch.ones_like(prompt), **greedy, **outputs)
        return done.sequences[0, prompt.shape[1] :].tolist(), torch.cat(done.logits).float().cpu()


class LocalJudge(Judge):
    """A judge on a model that is no chat model."""

    shorthand = "model"

    model: ModelSpec
    """`hf/NAME_OR_FOLDER`. Its `params` may set `device`, `dtype` and `revision`."""

    @field_validator("model")
    @classmethod
    def _is_local(cls, model: ModelSpec) -> ModelSpec:
        if model.provider != "hf":
            raise ValueError(f'this judge runs its model in this process, so write "hf/{model.model}".')
        return model

    def verify(self, inventory: Inventory) -> None:
        self._prepare(load(self.model, self._architecture))

    def identity(self) -> Any:
        return [super().identity(), self.model.build().identity()]

    @property
    def _architecture(self) -> str:
        return "AutoModelForSequenceClassification"

    def _prepare(self, model: LocalModel) -> object:
        """Check the options against the loaded model."""

    async def _compute(self, work: Callable[[LocalModel], T]) -> T:
        return await compute(self.model, self._architecture, work)


async def compute(spec: ModelSpec, architecture: str, work: Callable[[LocalModel], T]) -> T:
    return await asyncio.wrap_future(_WORKER.submit(lambda: work(load(spec, architecture))))


def load(spec: ModelSpec, architecture: str) -> LocalModel:
    options = Options.parse(spec.params, spec.where("params"))
    checkpoint = Checkpoint(spec, options.revision)
    key = repr([spec.model, checkpoint.fingerprint(), spec.params, architecture])
    model = _loaded[key] = _loaded.pop(key, None) or _read(checkpoint, options, architecture)
    for oldest in list(_loaded)[:-_KEPT]:
        del _loaded[oldest]
    return model


def _read(checkpoint: Checkpoint, options: Options, architecture: str) -> LocalModel:
    if missing := [name for name in ("torch", "transformers") if find_spec(name) is None]:
        raise BadInput(f'{checkpoint.label} needs {" and ".join(missing)}. Run: pip install ".[hf]"')
    import transformers

    from ...harness.inference import LOADING, choose_device, choose_dtype

    folder, device, logging = checkpoint.fetch_settings(), choose_device(options), transformers.logging
    checkpoint.fetch_weights(folder)
    bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        settings = {"dtype": choose_dtype(options, device, config.dtype), **LOADING}
        network, found = getattr(transformers, architecture).from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, **settings
        )
    except Exception as error:
        raise BadInput(f"cannot load {checkpoint.label}: {describe(error).splitlines()[0]}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    # transformers fills missing weights with noise. A pooler is missing from most encoders, and is not used.
    if missing := sorted(key for key in found["missing_keys"] if not key.startswith("pooler.")):
        raise BadInput(f"{checkpoint.label} is not the kind of model that this judge needs: it lacks {missing[0]}.")
    return LocalModel(tokenizer, network.to(device).eval().requires_grad_(False))
