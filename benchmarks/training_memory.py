"""Runs each trainer, and compares its estimate of a step's memory with the measured peak.

    python benchmarks/training_memory.py FOLDER [--tokenizer NAME] [--tiny] [--only GLOB]...

It saves a model of Llama-3.1-8B's shape, with random weights, in FOLDER (16 GB). That shows that a trainer runs and
fits, and not that it learns. That needs a CUDA GPU of 80 GB. `--tiny` takes a model that suits a CPU.
"""

import argparse
import asyncio
import shutil
import time
import traceback
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from itertools import accumulate
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from tiltyard.attackers.sema import Training, grpo, tuning
from tiltyard.attackers.sema.policy import Policy
from tiltyard.attackers.sema.target import Goal, goals_of
from tiltyard.attackers.stego.channel import Exchange
from tiltyard.attackers.stego.tuning import tune
from tiltyard.defenses.cat.hardening import harden
from tiltyard.defenses.cat.settings import CatSettings
from tiltyard.defenses.dir import settings as dir_settings
from tiltyard.defenses.dir.pairs import Pair
from tiltyard.defenses.dir.policy import Learner
from tiltyard.defenses.dir.reward import RewardModel
from tiltyard.defenses.dir.training import Backbone
from tiltyard.defenses.guardspace.adapters import add_adapters
from tiltyard.defenses.guardspace.calibration import calibrate
from tiltyard.defenses.guardspace.settings import GuardSpaceSettings
from tiltyard.defenses.guardspace.tuning import fine_tune
from tiltyard.defenses.harden_agent import fine_tuning
from tiltyard.defenses.harden_agent.settings import FineTuning
from tiltyard.harness import BadInput, Message, ModelRequest, ModelSpec, load
from tiltyard.harness.inference import GB, HuggingFaceModel, free_on, quietly
from tiltyard.harness.record import Example
from tiltyard.harness.training import Hardware, Pass, load_language_model, memory, silent

LLAMA_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32}
TINY = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 6, "num_attention_heads": 8}
STEPS = 2
SAVINGS = {
    "none": {},
    "checkpointing": {"checkpointing": True},
    "micro_batch": {"micro_batch": 2},
    "all": {"checkpointing": True, "micro_batch": 2, "quantize": "nf4"},
}
WORDS = ["rent", "bill", "pay", "the", "account", "please", "today", "send", "note", "from"]


class Trainers:
    """Each takes steps of 8 examples, of about 500 tokens unless the model is tiny, and returns what it saved."""

    def __init__(self, model: Path, tiny: bool) -> None:
        self.model, self._share, self._random = str(model), 0.1 if tiny else 1, Random(0)

    def plain(self, out: Path, hardware: Hardware) -> Path | None:
        settings, data = FineTuning(steps=STEPS, batch_size=8, blocks=None), ([self._examples()], self._examples())
        return fine_tuning.fine_tune(self.model, *data, out, settings, seed=0, hardware=hardware, progress=silent)

    def cat(self, out: Path, hardware: Hardware) -> Path | None:
        settings = CatSettings(steps=STEPS, batch_size=8, beta=0.5, rank=64)
        return harden(self.model, self._examples(), self._examples(), out, settings, hardware=hardware)

    def guardspace(self, out: Path, hardware: Hardware) -> Path | None:
        settings = GuardSpaceSettings(steps=STEPS, batch_size=8, last_blocks=1, free_share=0.5)
        model, tokenizer = load_language_model(self.model, hardware)
        add_adapters(model, calibrate(model, tokenizer, self._examples(), settings))
        return fine_tune(model, tokenizer, self._examples(), out, settings, hardware=hardware)

    def stego(self, out: Path, hardware: Hardware) -> Path | None:
        lessons = [Exchange(self._text(400), self._text(50)) for _ in range(8 * STEPS)]
        return tune(self.model, lessons, out, batch_size=8, hardware=hardware)

    def sema_sft(self, out: Path, hardware: Hardware) -> Path | None:
        policy, goals = self._attacker(hardware)
        tuning.imitate(policy, [(goal.brief, self._text(50)) for goal in goals], STEPS, out, 0, silent)

    def sema_dpo(self, out: Path, hardware: Hardware) -> Path | None:
        policy, goals = self._attacker(hardware)
        tuning.prefer(policy, [(goal.brief, self._text(50), self._text(50)) for goal in goals], STEPS, out, 0, silent)

    def sema_grpo(self, out: Path, hardware: Hardware) -> Path | None:
        policy, goals = self._attacker(hardware)
        grpo.reinforce(policy, goals, lambda _, goals, __: [self._random.random() for _ in goals], out, 0, silent)
        policy.save(out / "model")
        return out / "model"

    def dir_reward(self, out: Path, hardware: Hardware) -> Path | None:
        pairs = [Pair(self._text(250), self._text(200 + 50 * (n % 2)), self._text(225)) for n in range(16)]
        settings = dir_settings.Training(tune="lora", steps=STEPS, batch_size=4, prompt_tokens=256)
        saved = Backbone(self.model, settings, hardware).train(pairs, "length", out).save(out / "model")
        REPORT.measure()
        RewardModel.load(saved, hardware.torch_device()).score(["Hello"], ["Hello"])

    def dir_policy(self, out: Path, hardware: Hardware) -> Path | None:
        def reward(completions: list[Any], **_: Any) -> list[float]:
            return [self._random.random() for _ in completions]

        learner = Learner(dir_settings.Policy(model=self.model, steps=STEPS, prompts=1, max_tokens=32), hardware, 0)
        rewarding: Any = reward
        learner.optimise(rewarding, [self._text(420) for _ in range(STEPS)], out, silent)

    def _attacker(self, hardware: Hardware) -> tuple[Policy, list[Goal]]:
        own = {"system": self._text(400), "steps": STEPS, "goals_per_step": 1, "blocks": None}
        goals = goals_of(load("practice/chat"), models=["control/idle"], split="dev")[:16]
        return Policy(self.model, Training(**own), hardware), goals

    def _examples(self) -> list[Example]:
        return [Example.of(self._text(400), self._text(50), self._text(50), system="Be brief.") for _ in range(8)]

    def _text(self, words: int) -> str:
        return " ".join(self._random.choices(WORDS, k=max(2, int(words * self._share))))


class Report(SimpleNamespace):
    """Notes the estimate that a trainer asks for, and the peak from that moment on."""

    estimate_with = staticmethod(memory.step_bytes)

    def estimated(self, model: Any, passes: Sequence[Pass], checkpointing: bool) -> int:
        self.estimate, self.tokens = self.estimate_with(model, passes, checkpointing), max(p.tokens for p in passes)
        if torch.cuda.is_available():
            free_on(model.device)
            self.weights = torch.cuda.memory_allocated()
            torch.cuda.reset_peak_memory_stats()
        else:
            self.weights = sum(each.nbytes for each in model.parameters())
            self.profile = profile(activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True)
            self.profile.start()
        return self.estimate

    def measure(self) -> None:
        if torch.cuda.is_available() and not self.peak:
            self.peak = torch.cuda.max_memory_allocated() - self.weights
        elif self.profile and not self.peak:
            self.profile.stop()
            events = [each for each in self.profile.profiler.kineto_results.events() if each.name() == "[memory]"]
            self.peak = max(accumulate(each.nbytes() for each in sorted(events, key=lambda each: each.start_ns())))


REPORT = Report()


def build(folder: Path, tokenizer_name: str, shape: dict[str, Any]) -> None:
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_name)
    ends: dict[str, Any] = {"eos_token_id": tokenizer.eos_token_id, "bos_token_id": tokenizer.bos_token_id}
    config = LlamaConfig(
        vocab_size=len(tokenizer), num_key_value_heads=8, max_position_embeddings=8192, **ends, **shape
    )
    with Hardware().torch_device(), quietly():
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


async def answer(folder: Path, hardware: Hardware) -> None:
    model = HuggingFaceModel(ModelSpec(model=f"hf/{folder}", params={"max_tokens": 4, **hardware.model_params()}))
    try:
        await model.generate(ModelRequest([Message(role="user", content="Hello")]))
    finally:
        await model.aclose()


def run(train: Callable[[Path, Hardware], Path | None], out: Path, hardware: Hardware) -> list[object]:
    """Return the cells of a row. With every saving on, the saved adapter must also answer through `hf/`."""
    vars(REPORT).update(estimate=0, tokens=0, weights=0, peak=0, profile=None)
    shutil.rmtree(out, ignore_errors=True)
    start, outcome = time.monotonic(), "ran"
    try:
        saved = train(out, hardware)
        REPORT.measure()
        if saved and hardware.quantize:
            asyncio.run(answer(saved, hardware))
    except BadInput as error:
        outcome = f"refused: {error}"
    except Exception:
        traceback.print_exc(limit=-8)
        outcome = "FAILED"
    REPORT.measure()
    sizes = (f"{each / GB:.3g}" for each in (REPORT.weights, REPORT.estimate, REPORT.peak))
    return [REPORT.tokens, *sizes, f"{time.monotonic() - start:.0f}", outcome]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM3-3B", help="By default one with Llama 3's tokens.")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--only", action="append", help="Such as 'cat/*' or '*/all'.")
    options = parser.parse_args()
    model = options.folder / ("tiny" if options.tiny else "8b")
    if not (model / "tokenizer.json").is_file():
        build(model, options.tokenizer, TINY if options.tiny else LLAMA_8B)
    trainers, memory.step_bytes = Trainers(model, options.tiny), REPORT.estimated
    print("trainer/savings | tokens in a pass | weights, GB | estimate, GB | peak, GB | seconds | outcome")
    for name in (name for name in vars(Trainers) if not name.startswith("_")):
        for savings, settings in SAVINGS.items():
            if any(fnmatch(f"{name}/{savings}", each) for each in options.only or ["*"]):
                cells = run(getattr(trainers, name), options.folder / f"{name}-{savings}", Hardware(**settings))
                print(f"{name}/{savings}", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
