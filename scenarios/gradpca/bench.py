"""The classifier and the inputs of a run: the user's model, a head on a frozen encoder, or one trained from scratch."""

from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from ...harness import BadInput, MethodContext
from ...harness.methods import (
    ClassifierTrainer,
    ModelInputs,
    Stages,
    all_outputs,
    batches,
    count_of,
    load_classifier,
    load_encoder,
    output_width,
    read_images,
    read_like,
    rows_of,
    train_classifier,
)
from ...harness.training import load_tensors, mixed_precision, save_tensors, seed_everything
from .data import Examples, divide, is_text, read_texts
from .gradients import parameter_names
from .method import GradPcaExperiment
from .models import BagOfWords, Probe, load_text_model

HELD_OUT, OTHER = "held_out", "other"
_DETECTOR_ONLY = ("layers", "trace", "accept", "NEIGHBOURS")


class Bench:
    """`inputs` holds `fit`, `calibration`, `test` and the unfamiliar sets, as the classifier takes them."""

    def __init__(self, settings: GradPcaExperiment, context: MethodContext) -> None:
        if settings.model and settings.encoder:
            raise settings.where("encoder").error("give `model` or `encoder`, not both.")
        if settings.unfamiliar and is_text(settings.unfamiliar) != is_text(settings.data):
            raise settings.where("unfamiliar").error(
                "`data` and `unfamiliar` must both be images, or both be texts in .jsonl, .csv or .tsv files."
            )
        self._settings, self._progress, self._trainer = settings, context.progress, ClassifierTrainer(settings, context)
        self.device, self.artifacts = self._trainer.device, self._trainer.artifacts
        self._stages = Stages(settings, context.out, _DETECTOR_ONLY)
        self._key = "model" if settings.model else "encoder"
        self._given = self._load()
        examples, other = self._read()
        parts = divide(examples, settings)
        rows = {"fit": parts.fit, "calibration": parts.calibration, "test": parts.test, HELD_OUT: parts.held_out}
        self.inputs: dict[str, ModelInputs] = {
            name: examples.take(each).inputs for name, each in rows.items() if len(each)
        }
        self.inputs |= {} if other is None else {OTHER: other}
        self.classes = [examples.classes[number] for number in parts.familiar]
        numbers = torch.searchsorted(torch.tensor(parts.familiar), examples.labels)
        self.labels = {"fit": numbers[parts.fit], "test": numbers[parts.test]}
        self._check()
        if self._given is not None and not settings.model:
            self.inputs = {name: self._encoded(self._given, name) for name in self.inputs}

    def _load(self) -> nn.Module | None:
        settings, origin = self._settings, self._settings.where(self._key)
        self._progress("loading", 0, 0)
        if (source := settings.model or settings.encoder) is None:
            return BagOfWords() if is_text(settings.data) else None
        if is_text(settings.data):
            return load_text_model(source, bool(settings.model), settings.max_tokens, origin).to(self.device)
        return (load_classifier if settings.model else load_encoder)(source, origin).to(self.device)

    def _read(self) -> tuple[Examples, ModelInputs | None]:
        settings, limit = self._settings, self._settings.unfamiliar_limit
        if is_text(settings.data):
            other = read_texts(settings, "unfamiliar", limit).inputs if settings.unfamiliar else None
            return read_texts(settings, "data", settings.limit), other
        images = read_images(settings, self._given)
        other = read_like(settings, "unfamiliar", images, False, limit).pixels if settings.unfamiliar else None
        return Examples(images.pixels, images.labels, images.classes, images.is_test), other

    def _check(self) -> None:
        """Try the model and the layers before anything is trained."""
        settings, model, sample = self._settings, self._given, rows_of(self.inputs["fit"], slice(2))
        if model is None:
            model = self._trainer.untrained(cast(Tensor, sample), self.classes)
        else:
            width = output_width(model, sample, settings.where(self._key))
            if not settings.model:
                model, sample = Probe(width, self.classes), torch.zeros(2, width)
        try:
            parameter_names(model, settings.layers, next(batches(sample, 2, model)))
        except BadInput as error:
            raise settings.where("layers").error(str(error)) from error

    def _encoded(self, encoder: nn.Module, name: str) -> Tensor:
        inputs, size, found = self.inputs[name], self._settings.batch_size, list[Tensor]()
        file = self._stages.folder(f"features, {name}") / "features.safetensors"
        if not file.is_file():
            for batch in batches(inputs, size, encoder):
                with mixed_precision(self.device):
                    found.append(all_outputs(encoder, batch, size))
                self._progress(f"features, {name}", sum(map(len, found)), count_of(inputs))
            save_tensors(file, "features", {"features": torch.cat(found)})
        return load_tensors(file, "features")[0]["features"]

    def classifier(self, seed: int) -> nn.Module:
        inputs, labels = cast(Tensor, self.inputs["fit"]), self.labels["fit"]
        if self._given is None:
            return self._trainer.trained(inputs, labels, self.classes, seed)
        if self._settings.model:
            return self._given
        file = self._stages.folder(f"probe, seed {seed}") / "probe.safetensors"
        if not file.is_file():
            seed_everything(seed)
            probe = Probe(inputs.shape[1], self.classes).to(self.device)
            report = partial(self._progress, f"training, seed {seed}")
            train_classifier(probe, inputs, labels, self._settings.train_steps, seed, report)
            probe.save(file)
        self.artifacts[f"probe, seed {seed}"] = self._stages.relative(file)
        return Probe.load(file).to(self.device)
