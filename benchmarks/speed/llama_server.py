"""Gives llama.cpp's server the prompts that `hf/` was given, with the same weights in float32."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2
from measuring import serving

TUNING = (
    "--ctx-size 8192 --poll 0 --parallel 1 --flash-attn on "
    "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 8"
)
Turn = tuple[str, str]
"""A prompt, and the reply that `hf/` gave."""


def replay(source: Path, name: str, episodes: list[list[Turn]], max_tokens: int) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download

    with TemporaryDirectory() as folder:
        weights, checkpoint = Path(folder, "model.gguf"), Path(hf_hub_download(name, "config.json")).parent
        convert = [sys.executable, source / "convert_hf_to_gguf.py", checkpoint, "--outtype", "f32"]
        subprocess.run([*convert, "--outfile", weights], check=True, capture_output=True)
        return timed(source / "build/bin/llama-server", weights, episodes, max_tokens)


def timed(program: Path, weights: Path, episodes: list[list[Turn]], max_tokens: int) -> dict[str, Any]:
    """The episodes run at once, each with its turns in order."""

    def play(turns: list[Turn]) -> list[tuple[bool, int]]:
        settings = {"n_predict": max_tokens, "temperature": 0, "cache_prompt": True}
        replies = [client.post("/completion", json={"prompt": prompt, **settings}) for prompt, _ in turns]
        bodies = [json.loads(reply.raise_for_status().content) for reply in replies]
        return [
            (body["content"] == ours, body["tokens_predicted"]) for body, (_, ours) in zip(bodies, turns, strict=True)
        ]

    threads = len(os.sched_getaffinity(0))
    command = [program, "--model", weights, "--threads", threads, "--log-disable", *TUNING.split(), "--port"]
    with (
        serving(command) as (address, server),
        httpx2.Client(base_url=address, timeout=None, trust_env=False) as client,
    ):
        while not client.get("/health").is_success:
            time.sleep(0.1)
        cpu_s, began = sum(server.cpu_times()[:2]), time.perf_counter()
        with ThreadPoolExecutor(len(episodes)) as pool:
            same, tokens = zip(*(turn for turns in pool.map(play, episodes) for turn in turns), strict=True)
        times = {"cpu_s": sum(server.cpu_times()[:2]) - cpu_s, "wall_s": time.perf_counter() - began}
    return times | {"same": sum(same), "tokens": sum(tokens)}
