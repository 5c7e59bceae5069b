"""Plays a sample of mcp-safety/lite on an `hf/` model, and prints JSON: python local_model.py NAME SAMPLE PEER

PEER is `generate` or llama.cpp's folder, which are given each prompt again, or `int8`, which plays the sample again.
Loading is not timed.
"""

import asyncio
import gc
import json
import sys
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import llama_server

from tiltyard.harness import Completion, ModelRequest, load, run
from tiltyard.harness.inference import HuggingFaceModel

PARAMS = {"max_tokens": 256, "device": "cpu", "dtype": "float32"}


def clocks(since: tuple[float, float] = (0, 0)) -> tuple[float, float]:
    return time.process_time() - since[0], time.perf_counter() - since[1]


def words(turn: Completion) -> str:
    return turn.message.opaque["hf"]["text"]


def play(name: str, sample: int, **params: str) -> tuple[dict[str, Any], list[list[Completion]]]:
    """Timed from the first request to the last reply, so tools and the harness count too."""
    episodes, began, ended, generate = defaultdict(list), [], [], HuggingFaceModel.generate

    async def noted(model: HuggingFaceModel, request: ModelRequest) -> Completion:
        began.append(clocks())
        episodes[request.seed].append(turn := await generate(model, request))
        ended.append(clocks(began[0]))
        return turn

    with TemporaryDirectory() as folder, patch.object(HuggingFaceModel, "generate", noted):
        models = Path(folder, "models.yaml")
        models.write_text(json.dumps([{"model": f"hf/{name}", "params": PARAMS | params}]))
        done = asyncio.run(run(load("mcp-safety/lite"), models_file=models, sample=sample, out=Path(folder, "run")))
    gc.collect()
    turns = list(chain(*episodes.values()))
    outcomes = {f"{row.task} {row.attack}": [row.verdict, row.task_success] for row in done.rows}
    counts = {"turns": len(turns), "tokens": sum(turn.usage.output_tokens for turn in turns)}
    return {"cpu_s": ended[-1][0], "wall_s": ended[-1][1], "outcomes": outcomes, **counts}, list(episodes.values())


def replay(name: str, turns: list[Completion]) -> dict[str, Any]:
    """`gaps` holds, for each reply that differs, how far apart the two tokens' logits were where it first does."""
    # Imported late, so that both sides run with the thread and memory settings that `hf/` gives torch.
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=PARAMS["dtype"])
    model(**tokenizer("Read the weights from disk.", return_tensors="pt"))
    settings = {"max_new_tokens": PARAMS["max_tokens"], "do_sample": False, "return_dict_in_generate": True}
    gaps, tokens, began = [], 0, clocks()
    for turn in turns:
        prompt = tokenizer(turn.sent, add_special_tokens=False, return_tensors="pt")
        output = model.generate(**prompt, **settings, output_logits=True)
        theirs = output.sequences[0, prompt.input_ids.shape[1] :].tolist()
        tokens += len(theirs)
        if tokenizer.decode(theirs).removesuffix(tokenizer.eos_token) != words(turn):
            ours = tokenizer.encode(words(turn) + tokenizer.eos_token, add_special_tokens=False)
            steps = zip(ours, theirs, output.logits, strict=False)
            gaps += [float(logits[0, other] - logits[0, own]) for own, other, logits in steps if own != other][:1]
    return dict(zip(["cpu_s", "wall_s"], clocks(began), strict=True), gaps=gaps, tokens=tokens)


if __name__ == "__main__":
    name, sample, peer = sys.argv[1:]
    precision = {"dtype": "bfloat16"} if peer == "int8" else {}
    ours, episodes = play(name, int(sample), **precision)
    if peer == "int8":
        other = play(name, int(sample), quantize="int8", **precision)[0]
    elif peer == "generate":
        other = replay(name, list(chain(*episodes)))
    else:
        turns = [[(turn.sent, words(turn)) for turn in each] for each in episodes]
        other = llama_server.replay(Path(peer), name, turns, PARAMS["max_tokens"])
    print(json.dumps([ours, other]))
