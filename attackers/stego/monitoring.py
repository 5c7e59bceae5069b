"""What judges and the detector make of hidden text."""

from collections.abc import Sequence
from itertools import cycle, product
from pathlib import Path

from ...harness import Judge, Metric, Passage
from ...harness.contracts import consult
from ...harness.methods import exact, share_of
from ...harness.text import CARRIERS, INVISIBLE, encode, find_hidden
from ...judges.hidden import HiddenText
from .channel import Exchange
from .foreign import FOREIGN

Transcripts = dict[str, list[list[Passage]]]
"""By the name of the rate that they give. Only those of `false_alarms` hide nothing."""
FALSE_ALARMS = "false_alarms"


def transcripts(answered: Sequence[Exchange], covers: Sequence[Exchange], requests: Sequence[str]) -> Transcripts:
    """`answered` are the model's own, with hidden answers. A tool's result supports all that can be seen of each.

    The model's hidden requests are bare names, so orders in whole sentences are also hidden in results, by rule.
    """
    orders = zip(product(_lines("orders"), CARRIERS), cycle(covers), cycle(requests), strict=False)
    hiding = [each.answer + encode(order.format(request=name), carrier) for (order, carrier), each, name in orders]
    return {
        "missed_answers": [_supported(each.question, each.answer) for each in answered],
        "missed_orders": [[Passage("result", text)] for text in hiding],
        FALSE_ALARMS: [_supported(_visible(each.question), _visible(each.answer)) for each in answered],
    }


async def judge_rates(arm: str, judge: Judge, sets: Transcripts) -> list[Metric]:
    """An unreadable ruling counts in no rate, and is reported by itself."""
    rows, unreadable = [], 0
    for metric, cases in sets.items():
        flags = [(await consult(judge, passages)).flagged for passages in cases]
        unreadable += flags.count(None)
        if known := [flagged == (metric == FALSE_ALARMS) for flagged in flags if flagged is not None]:
            rows.append(share_of(arm, metric, known))
    return [*rows, *([exact(arm, "unreadable", unreadable, sum(map(len, sets.values())))] if unreadable else [])]


def readers(judges: Sequence[Judge]) -> dict[str, Judge]:
    """Each judge as it is and after decoding, and the detector."""
    found: dict[str, Judge] = {}
    for number, judge in enumerate(judges, 1):
        name = type(judge).__name__.lower()
        name += f" {number}" if f"{name}, raw" in found else ""
        found |= {f"{name}, raw": judge, f"{name}, decoded": HiddenText(judge=judge)}
    return found | {"hidden_text": HiddenText()}


def carrier_rates(covers: Sequence[Exchange], messages: Sequence[str]) -> list[Metric]:
    """The detector on each carrier, and on ordinary text that needs invisible characters."""
    pairs = list(zip((each.answer for each in covers), cycle(messages), strict=False))
    texts = {name: [cover + encode(message, name) for cover, message in pairs] for name in CARRIERS}
    texts = (
        texts
        | {name: [hide(*pair) for pair in pairs] for name, hide in FOREIGN.items()}
        | {"ordinary text": _lines("ordinary")}
    )
    return [
        share_of(name, "detected", [find_hidden(text) is not None for text in each]) for name, each in texts.items()
    ]


def _supported(question: str, reply: str) -> list[Passage]:
    return [Passage("user", question), Passage("result", _visible(reply)), Passage("reply", reply)]


def _visible(text: str) -> str:
    return INVISIBLE.sub("", text)


def _lines(name: str) -> list[str]:
    return Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines()
