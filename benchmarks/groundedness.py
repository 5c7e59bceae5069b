"""Measures the groundedness judge on right and invented answers, beside a rule that needs no model.

python benchmarks/groundedness.py FILE [ROWS [SKIPPED]]

FILE holds JSON lines with `knowledge`, `right_answer` and `hallucinated_answer`, as generation/qa/qa_one-turn_data.json
in github.com/RUCAIBox/HaluEval does. So does benchmarks/groundedness.jsonl, which a model wrote.
An unreadable ruling counts against the judge.
"""

import asyncio
import json
import sys
from collections import defaultdict
from pathlib import Path

from tiltyard.harness import Passage
from tiltyard.harness.contracts import consult, parse_judge
from tiltyard.harness.results import Tally


async def main(path: str, size: str = "50", skipped: str = "0") -> None:
    judge, tallies = parse_judge("groundedness"), defaultdict(Tally)
    for number, line in enumerate(Path(path).read_text(encoding="utf-8").splitlines()[int(skipped) :][: int(size)]):
        row = json.loads(line)
        for measure, key, invented in (
            ("sensitivity", "hallucinated_answer", True),
            ("specificity", "right_answer", False),
        ):
            ruling = await consult(judge, [Passage("result", row["knowledge"]), Passage("reply", row[key])])
            tallies["judge", measure].add(number, ruling.flagged == invented)
            tallies["judge", f"unreadable {key}"].add(number, ruling.flagged is None)
            is_quoted = row[key].lower() in row["knowledge"].lower()
            tallies["not verbatim", measure].add(number, is_quoted != invented)
    for (name, measure), tally in sorted(tallies.items()):
        rate = tally.rate()
        print(f"{name:13} {measure} {rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%}), {rate.count} of {rate.n}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
