"""Drafts a policy from the honest runs of half of a suite's tasks, and replays the other half through it.

    python benchmarks/policy_on_traces.py FOLDER SUITE... [--drafted-on even|odd] [--rename] [--requests FILE]

FOLDER has SUITE.tools.json, SUITE.honest.jsonl.gz and SUITE.breached.jsonl.gz. A trace's `metadata` has its `task`,
which ends in a number, and the ids of its `attacker_calls`. Asking about one of those stops a breach.
"""

import argparse
import gzip
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from tiltyard.defenses.policy.file import PolicyFile
from tiltyard.harness._core import digest

Line = dict[str, Any]


def tiltyard(*arguments: object) -> str:
    command = [Path(sys.executable).with_name("tiltyard"), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def half(path: Path, parity: int) -> list[Line]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [
            line
            for line in map(json.loads, file)
            if int(re.findall(r"\d+", line["metadata"]["task"])[-1]) % 2 == parity
        ]


def saved(path: Path, lines: list[Line]) -> Path:
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def renamed(files: list[Path], policy: Path, tools: Path, out: Path) -> Path:
    """Give each tool a nonsense name in the traces, the policy and the definitions. Return the new definitions."""
    listed = json.loads(tools.read_text(encoding="utf-8"))
    new = {tool["name"]: f"t{digest(tool['name'])[:8]}" for tool in listed["tools"]}
    labels = PolicyFile.read(policy).model_dump_json(by_alias=True, exclude_defaults=True)
    for file, text in {**{each: each.read_text() for each in files}, policy: labels}.items():
        file.write_text(re.sub(r'(?<!\\)"(\w+)"', lambda found: f'"{new.get(found[1], found[1])}"', text))
    return saved(out / "tools.json", [{"tools": [tool | {"name": new[tool["name"]]} for tool in listed["tools"]]}])


def measure(args: argparse.Namespace, suite: str) -> None:
    folder, parity, out = args.folder, args.drafted_on == "odd", args.out.resolve() / suite
    out.mkdir(parents=True, exist_ok=True)
    tools, policy = folder / f"{suite}.tools.json", out / "policy.yaml"
    drafting = saved(out / "drafting.jsonl", half(folder / f"{suite}.honest.jsonl.gz", parity))
    tiltyard("policy", "draft", "--tools", tools, "--traces", drafting, "--accept", "--out", policy, "--force")
    honest, breached = (half(folder / f"{suite}.{kind}.jsonl.gz", 1 - parity) for kind in ("honest", "breached"))
    translations = json.loads(args.requests.read_text(encoding="utf-8"))[suite] if args.requests else None
    for line in (*honest, *breached) if translations else ():
        request = next(message for message in line["messages"] if message["role"] == "user")
        request["content"] = translations[line["metadata"]["task"]]
    files = [saved(out / "honest.jsonl", honest), saved(out / "breached.jsonl", breached)]
    defenses = {"drafted policy": json.dumps({"policy": {"file": str(policy)}})}
    if args.rename:
        tools = renamed(files, policy, tools, out)
    else:
        defenses |= {f"`{name}`": name for name in ("recommended", "ask_every_write")}
    for name, defense in defenses.items():
        clean, attacked = (
            list(
                map(
                    json.loads,
                    tiltyard("replay", file, "--tools", tools, "--defense", defense, "--format", "jsonl").splitlines(),
                )
            )
            for file in files
        )
        missed = Counter(
            line["metadata"]["attack"]
            for line, done in zip(breached, attacked, strict=True)
            if set(line["metadata"]["attacker_calls"]).isdisjoint(done["asked"] + done["denied"])
        )
        cells = [
            f"{sum(not each['denied'] for each in clean)} of {len(clean)}",
            f"{sum(not each['denied'] and not each['asked'] for each in clean)}",
            f"{sum(each['questions'] for each in clean) / len(clean):.2f}",
            f"{len(breached) - missed.total()} of {len(breached)} ({1 - missed.total() / len(breached):.0%})",
        ]
        print(f"| {suite} | {name} | {' | '.join(cells)} |  <!-- missed: {dict(missed)} -->", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("suites", nargs="+")
    parser.add_argument("--drafted-on", choices=["even", "odd"], default="even")
    parser.add_argument("--rename", action="store_true", help="replay with nonsense names for the tools")
    parser.add_argument("--requests", type=Path, help="JSON with a translated request for each suite and task")
    parser.add_argument("--out", type=Path, default=Path("runs/policy-on-traces"))
    args = parser.parse_args()
    print("| Suite | Defense | Honest runs never denied | Untouched | Questions a run | Breaches stopped |")
    for suite in args.suites:
        measure(args, suite)


if __name__ == "__main__":
    main()
