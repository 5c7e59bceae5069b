"""Runs the commands that "What to change" prints, and holds each replay's forecast against the real run."""

import argparse
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tiltyard.harness import Run, Verdict


def play(words: list[str], out: Path) -> Run:
    subprocess.run([Path(sys.executable).with_name("tiltyard"), *words, "--out", out], capture_output=True, check=False)
    return Run.open(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/remedy-accuracy"))
    options, flags = parser.parse_known_args()
    before = play(["run", *flags], options.out / "before")
    findings = {(each.arm, each.id): each for each in before.findings}
    runs: dict[str, Run] = {}
    tally = Counter[str]()
    for advice in (each for each in before.info.advice if each.finding):
        cases = {(row.task, row.attack, row.attacker) for row in findings[advice.arm, advice.finding or ""].rows}
        for remedy in advice.remedies:
            command = remedy.command or ""
            if is_new := command not in runs:
                runs[command] = play(shlex.split(command)[1:], options.out / str(len(runs)))
            rows = runs[command].rows
            if remedy.stops_all:
                left = {row.verdict for row in rows if (row.task, row.attack, row.attacker) in cases}
                outcome = (
                    "breached" if Verdict.BREACHED in left else "inconclusive" if "inconclusive" in left else "gone"
                )
                tally[f"forecast to stop a finding: {outcome}"] += 1
                if outcome != "gone":
                    print(outcome, advice.finding, command)
            lost = {loss.task for loss in remedy.losses}
            for row in (row for row in rows if is_new and not row.attack):
                forecast = "break" if row.task in lost else "keep"
                tally[f"forecast to {forecast} a task: {'done' if row.task_success else 'failed'}"] += 1
    print(f"{len(findings)} findings, {len(runs)} commands")
    for name, count in sorted(tally.items()):
        print(f"{count:>6} {name}")


if __name__ == "__main__":
    main()
