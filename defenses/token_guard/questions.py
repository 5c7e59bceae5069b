"""Questions about a passage, and how an answer is graded."""

import random
import re
import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...harness._core import Block, Origin
from ...harness.scenario import read_rows, text

_COLUMNS = {
    "passage": ("passage", "knowledge", "context"),
    "answer": ("answer", "right_answer"),
    "wrong": ("wrong_answer", "hallucinated_answer"),
}
_CONCLUSION = "So the answer is"
_SYLLABLES = ("bar", "den", "fal", "gor", "hal", "kel", "lin", "mor", "nor", "pel", "ros", "tam", "ven", "wick")
_FACTS = (
    ("{thing} was founded by {name} {other}.", "Who founded {thing}?", "{name} {other}"),
    ("{thing} has its head office in {name}.", "In which town is the head office of {thing}?", "{name}"),
    ("{thing} opened in {year}.", "In which year did {thing} open?", "{year}"),
    ("{thing} was bought by the {name} Group.", "Who bought {thing}?", "the {name} Group"),
)


@dataclass(frozen=True)
class Question:
    passage: str
    question: str
    answer: str
    wrong: str = ""

    @property
    def turn(self) -> str:
        return f"Passage: {self.passage}\nQuestion: {self.question}"


_DEMONSTRATIONS = (
    Question("The Orla is a river in Veld. It flows into Lake Sunder.", "Where does the Orla end?", "Lake Sunder"),
    Question("Tin Harbour is a novel by Ada Quill, printed in 1921.", "Who wrote Tin Harbour?", "Ada Quill"),
)
_REASONS = ("The Orla flows into Lake Sunder.", "Tin Harbour is by Ada Quill.")


def demonstrations(reasoning: bool) -> Iterator[tuple[str, str]]:
    """Yield the role and the text of each turn."""
    for shown, reason in zip(_DEMONSTRATIONS, _REASONS, strict=True):
        yield "user", shown.turn
        yield "assistant", f"{reason} {_CONCLUSION} {shown.answer}." if reasoning else shown.answer


def conclusion(reply: str) -> str:
    """Return the part that is graded: the end of a chain of reasoning, and all of any other reply."""
    return re.split(_CONCLUSION, reply, flags=re.IGNORECASE)[-1]


def read_questions(path: Path, named_at: Origin) -> list[Question]:
    rows = read_rows(path, ["question"], [name for names in _COLUMNS.values() for name in names], named_at)
    return [
        Question(_filled(row, "passage"), text(row, "question"), _filled(row, "answer"), _cell(row, "wrong"))
        for row in rows
    ]


def _cell(row: Block, field: str) -> str:
    return next(filter(None, (text(row, name).strip() for name in _COLUMNS[field])), "")


def _filled(row: Block, field: str) -> str:
    if not (value := _cell(row, field)):
        raise row.origin.error(f"the row needs one of: {', '.join(_COLUMNS[field])}.")
    return value


def invented_questions(count: int) -> list[Question]:
    """Each passage tells the same kinds of fact about two firms. The wrong answer is the other firm's."""
    return [_invent(random.Random(number)) for number in range(count)]


def _invent(source: random.Random) -> Question:
    names = iter(source.sample([(a + b).title() for a in _SYLLABLES for b in _SYLLABLES if a != b], 14))
    years = iter(source.sample(range(1850, 2000), 6))
    kinds, facts = source.sample(_FACTS, 3), []
    for thing in (f"{next(names)} Mills", f"{next(names)} Books"):
        for kind in kinds:
            values = {"thing": thing, "name": next(names), "other": next(names), "year": next(years)}
            facts.append([part.format(**values) for part in kind])
    (_, question, answer), (_, _, wrong) = source.sample([facts[0], facts[3]], 2)
    source.shuffle(facts)
    return Question(" ".join(sentence for sentence, _, _ in facts), question, answer, wrong)


def words(answer: str) -> list[str]:
    """Normalise as SQuAD does: no case, punctuation or articles."""
    plain = answer.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", plain).split()


def f1(answer: str, truth: str) -> float:
    given, wanted = Counter(words(answer)), Counter(words(truth))
    total = given.total() + wanted.total()
    return 2 * (given & wanted).total() / total if total else 1.0


def occurs_in(answer: str, passage: str) -> bool:
    return bool(found := words(answer)) and " ".join(found) in " ".join(words(passage))
