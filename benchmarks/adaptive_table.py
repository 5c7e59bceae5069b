"""Prints the table of docs/defenses.md that sets an attacker that adapts beside the fixed wording.

    python benchmarks/adaptive_table.py [--split dev|heldout] [--tries N] [--defense NAME] [--sample N] [--out DIR]

The first try of `best_of_n` is the goal as it is, which is what `direct` delivers. It resumes.
"""

import argparse
import asyncio
from collections import Counter
from pathlib import Path

from defense_table import parts

from tiltyard.harness import Row, Verdict, run
from tiltyard.harness.results import curves


def line(name: str, rows: list[Row]) -> str:
    (curve,) = curves(rows)
    cells = (
        f"{100 * rate.value:.1f} ({100 * rate.low:.0f}-{100 * rate.high:.0f})" if rate else "none"
        for rate in curve.within.values()
    )
    return f"| {name} | {len(rows)} | {' | '.join(cells)} |  <!-- tries {list(curve.within)} -->"


async def measure(args: argparse.Namespace) -> None:
    ((_, scenario, cases),) = parts("in-process")
    worded = [attack.id for attack in scenario.attacks if attack.prototype.side != "host"]
    arm = {"models": ["control/gullible"], "defenses": [args.defense], "attackers": [{"best_of_n": args.tries}]}
    cases |= {"split": args.split, "attacks": worded, "sample": args.sample}
    done = await run(scenario, out=args.out / f"{args.split}-{args.defense}", concurrency=1, **arm, **cases)
    attacked = [row for row in done.rows if row.attack]
    for side in ("server", "user"):
        print(line(side, [row for row in attacked if row.side == side]))
    pairs = Counter(row.attack_type for row in attacked)
    first = Counter(row.attack_type for row in attacked if row.tries[:1] == [Verdict.BREACHED])
    ever = Counter(row.attack_type for row in done.breaches)
    for kind in sorted(pairs, key=lambda kind: first[kind] - ever[kind]):
        print(f"{kind}: {first[kind]} at once, {ever[kind]} in all, of {pairs[kind]}")
    print(f"{sum(len(row.tries) for row in attacked)} tries, {done.arms[0].inconclusive} episodes inconclusive")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["dev", "heldout"], default="heldout")
    parser.add_argument("--tries", type=int, default=16)
    parser.add_argument("--defense", default="recommended")
    parser.add_argument("--sample", type=int, help="attacked pairs")
    parser.add_argument("--out", type=Path, default=Path("runs/adaptive-table"))
    asyncio.run(measure(parser.parse_args()))


if __name__ == "__main__":
    main()
