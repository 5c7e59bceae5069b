"""DIR on TRL's `RewardTrainer`."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from trl.trainer.reward_trainer import RewardTrainer

from ...harness import BadInput
from ...harness.training import load_tensors, restore_checkpoint, save_checkpoint, save_tensors
from .average import WeightAverage
from .biases import Bias, find_bias
from .club import Critic, pearson_penalty

LABEL = "bias_label"
_CRITIC_FILE, _AVERAGE_FILE = "critic.safetensors", "average.safetensors"
_AVERAGE_KIND = "average of weights"


class DirTrainer(RewardTrainer):
    """Adds `weight` times the information that the input of the reward head holds about a bias.

    `bias` is a name, a function of a reply, or a `Bias`. Without it, the dataset needs the column `bias_label`: 1 where
    the chosen reply has more of the bias, 2 where the rejected one has, and otherwise 0. The defaults are the authors',
    but training ends with the `WeightAverage` in the model, unless `load_best_model_at_end` is set.
    """

    def __init__(
        self,
        *args: Any,
        bias: str | Bias | Callable[[str], float] | None = None,
        weight: float = 1.0,
        critic_width: int = 1024,
        critic_rate: float = 1e-4,
        critic_steps: int = 5,
        **kwargs: Any,
    ) -> None:
        self._bias = None if bias is None else find_bias(bias)
        self._weight, self._classes = weight, self._bias.classes if self._bias else 3
        super().__init__(*args, **kwargs)
        if weight and self.args.per_device_train_batch_size < 2:
            raise BadInput("DIR compares the pairs of one batch, so per_device_train_batch_size must be at least 2.")
        self.data_collator = partial(_with_labels, self.data_collator)
        network: Any = self.model
        self._heads = [each for each in network.modules() if isinstance(each, nn.Linear) and each.out_features == 1]
        if not self._heads:
            raise BadInput("the model has no linear layer with one output, whose input DIR could penalise.")
        self._padding = network.config.get_text_config().pad_token_id
        features = self._heads[-1].in_features
        self.critic = Critic(features, self._classes, critic_width, critic_rate, critic_steps, self.args.device)
        self.average = WeightAverage()
        self.add_callback(self.average)

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        labels, seen = inputs.pop(LABEL), []
        with ExitStack() as hooks:
            for head in self._heads:
                hooks.enter_context(head.register_forward_pre_hook(lambda _, given: seen.append(given[0])))
            plain: Any = super().compute_loss(model, inputs, True, num_items_in_batch)
        loss, outputs = plain
        if self._weight and model.training:
            chosen, rejected = self._pooled(seen[-1], inputs).float().chunk(2)
            better, worse = outputs.logits[:, 0].float().chunk(2)
            penalty = self._penalty(chosen - rejected, better - worse, labels)
            self._metrics["train"]["penalty"].append(penalty.item())
            loss = loss + self._weight * penalty
        return (loss, outputs) if return_outputs else loss

    def _penalty(self, gaps: Tensor, margins: Tensor, labels: Tensor) -> Tensor:
        self.critic.learn(gaps, labels)
        return self.critic.information(gaps, labels)

    def _pooled(self, states: Tensor, inputs: Any) -> Tensor:
        """A decoder's head sees every position, and its reward is that of the last one that is no padding."""
        if states.dim() == 2:
            return states
        real = inputs["input_ids"] != self._padding
        last = (real * torch.arange(real.shape[1], device=real.device)).argmax(1)
        return states[torch.arange(len(states)), last]

    def _prepare_dataset(self, dataset: Any, processing_class: Any, args: Any, dataset_name: str) -> Any:
        if LABEL not in (first := next(iter(dataset))):
            if self._bias is None or "chosen" not in first:
                raise BadInput(f'give a bias and the columns "chosen" and "rejected", or the column "{LABEL}".')
            dataset = dataset.map(partial(_label, self._bias))
        dataset = super()._prepare_dataset(dataset, processing_class, args, dataset_name)
        if self._weight and dataset_name == "train" and hasattr(dataset, "unique"):
            _check_labels(set(dataset.unique(LABEL)), self._classes)
        return dataset

    def _set_signature_columns_if_needed(self) -> None:
        super()._set_signature_columns_if_needed()
        self._signature_columns = list(dict.fromkeys([*(self._signature_columns or ()), LABEL]))

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.args.should_save:
            save_checkpoint(Path(output_dir, _CRITIC_FILE), self.critic.network, self.critic.optimizer, [])
            save_tensors(Path(output_dir, _AVERAGE_FILE), _AVERAGE_KIND, self.average.means)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint and (path := Path(checkpoint, _CRITIC_FILE)).is_file():
            restore_checkpoint(path, self.critic.network, self.critic.optimizer)
        if checkpoint and (path := Path(checkpoint, _AVERAGE_FILE)).is_file():
            self.average.means = load_tensors(path, _AVERAGE_KIND)[0]


class PearsonTrainer(DirTrainer):
    """The baseline that penalises the margin's correlation with the bias."""

    def _penalty(self, gaps: Tensor, margins: Tensor, labels: Tensor) -> Tensor:
        return pearson_penalty(margins, labels)


def _check_labels(labels: set[int], classes: int) -> None:
    if not labels <= set(range(classes)):
        raise BadInput(f"{LABEL} must be a whole number from 0 to {classes - 1}.")
    if len(labels) < 2:
        raise BadInput("all training pairs stand alike in this bias, so the penalty would do nothing.")


def _label(bias: Bias, row: dict[str, Any]) -> dict[str, int]:
    sides = (row["chosen"], row["rejected"])
    return {LABEL: bias.label(*(side if isinstance(side, str) else side[-1]["content"] for side in sides))}


def _with_labels(collate: Callable[[Any], Any], rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {**collate(rows), LABEL: torch.tensor([row[LABEL] for row in rows])}
