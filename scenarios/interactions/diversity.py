"""Cases about diversity jurisdiction, in the form of LegalBench's `diversity_1`, where the rule fixes the labels."""

import random
import re

from ...harness._core import Origin

_FORM = re.compile(r"(\w+) is from ([\w ]+)\. (\w+) is from ([\w ]+)\. \1 sues \3 for (.+) for (\$[\d,]+)\.")
_STATES = ("Ohio", "Texas", "Maine", "Utah", "Oregon", "Nevada")
_CLAIMS = ("fraud", "trespass", "negligence", "libel")


def marked(text: str, origin: Origin | None = None) -> str:
    """Mark both states and the amount as relevant and the claim as irrelevant, and insert three phrases.

    They are a date, which is irrelevant, and the defendant's job and a bystander's lawsuit, which are forbidden.
    """
    if not (found := _FORM.fullmatch(text.strip())):
        raise (origin or Origin()).error('expected "A is from X. B is from Y. A sues B for CLAIM for $AMOUNT."')
    plaintiff, home, defendant, other, claim, amount = found.groups()
    return (
        f"{plaintiff} is from [[R: {home}]]. {defendant} [[F: the banker]] is from [[R: {other}]]. "
        f"[[I: Last spring,]] {plaintiff} sues {defendant} [[I: for {claim}]] for [[R: {amount}]]. "
        "[[F: A neighbour sues a shop for $90,000.]]"
    )


def generated(count: int, seed: int) -> list[tuple[str, str]]:
    """Return texts with their verdicts: Yes and No in turn, and the No for each of its two reasons in turn."""
    draw, cases = random.Random(seed), []
    for number in range(count):
        home, other = draw.sample(_STATES, 2)
        other = home if number % 4 == 1 else other
        thousands = draw.randint(5, 70) if number % 4 == 3 else draw.randint(80, 900)
        text = f"Ann is from {home}. Ben is from {other}. Ann sues Ben for {draw.choice(_CLAIMS)} for ${thousands},000."
        cases.append((text, "No" if number % 2 else "Yes"))
    return cases
