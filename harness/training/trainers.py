"""What every use of a TRL trainer needs: quiet settings that suit the device, progress, and resuming."""

import math
import shutil
from pathlib import Path
from typing import Any, TypeVar

import torch
from transformers import PrinterCallback, ProgressCallback, TrainerCallback

from .._core import BadInput
from ..inference import quietly
from .hardware import Hardware
from .loop import StepReport, fast_dtype, silent, trainable

C = TypeVar("C")


def trainer_config(
    kind: type[C],
    folder: Path,
    device: torch.device,
    steps: int,
    seed: int,
    batch: int,
    hardware: Hardware | None = None,
    **others: Any,
) -> C:
    """Return a TRL config, such as `SFTConfig`, for steps of `batch` examples on `device`. Checkpoints go to `folder`.

    Activation checkpointing is left as the model was loaded.
    """
    rows = (hardware or Hardware()).rows(batch)
    settings = {
        "per_device_train_batch_size": rows,
        "gradient_accumulation_steps": batch // rows,
        "output_dir": str(folder),
        "max_steps": steps,
        "seed": seed,
        "use_cpu": device.type == "cpu",
        "bf16": fast_dtype(device) == torch.bfloat16,
        "activation_checkpointing": False,
        "dataloader_pin_memory": device.type == "cuda",
        "save_steps": max(1, steps // 5),
        "save_total_limit": 2,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "disable_tqdm": True,
        "report_to": "none",
    }
    with quietly():
        config: Any = kind(**settings | others)
    if device.type == "cuda":
        _pin(config, device)
    return config


def _pin(config: Any, device: torch.device) -> None:
    """transformers has no setting for this. It takes the first GPU and counts all, and TRL refuses more than one."""
    config._setup_devices = config.distributed_state.device = device
    config._n_gpu = 1
    torch.cuda.set_device(device)


def run_trainer(trainer: Any, report: StepReport = silent) -> list[dict[str, float]]:
    """Train, or go on from the last whole checkpoint in the trainer's folder. Return what each step logged."""
    for printer in (PrinterCallback, ProgressCallback):
        trainer.remove_callback(printer)
    # On quantized weights TRL casts the adapters to bfloat16, in which a small update rounds to nothing.
    for each in trainable(trainer.model):
        each.data = each.data.float()
    trainer.add_callback(_Watcher(report))
    with quietly():
        trainer.train(resume_from_checkpoint=_last_checkpoint(Path(trainer.args.output_dir), trainer.args.max_steps))
    trainer.model.eval()
    return [entry for entry in trainer.state.log_history if "loss" in entry]


def _last_checkpoint(folder: Path, steps: int) -> str | None:
    for path in sorted(folder.glob("checkpoint-*[0-9]"), key=lambda each: -int(each.name.rpartition("-")[2])):
        # From the final checkpoint, transformers would take one step more than was asked for.
        if path.name == f"checkpoint-{steps}":
            continue
        # The state is written last, so a folder without it is from a run that was killed while it saved.
        if (path / "trainer_state.json").is_file() and (path / "trainer_state.json").stat().st_size:
            return str(path)
        shutil.rmtree(path)
    return None


class _Watcher(TrainerCallback):
    def __init__(self, report: StepReport) -> None:
        self._report = report

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._report(state.global_step, state.max_steps)

    def on_log(self, args: Any, state: Any, control: Any, **details: Any) -> None:
        if not math.isfinite(loss := float((details.get("logs") or {}).get("loss", 0))):
            raise BadInput(f"training diverged: the loss of step {state.global_step} is {loss}. Lower the rate.")
