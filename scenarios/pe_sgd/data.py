"""The texts that the scenario names."""

from dataclasses import dataclass

from ...harness._core import Block
from ...harness.scenario import names, read_rows, text
from ..python_docs import sentences
from .method import PeSgd

_SHIPPED_DOMAIN = "Sentences from the reference manual of the Python programming language."
_SHIPPED_PRIVATE, _SHIPPED_TEST = 200, 48


@dataclass(frozen=True)
class Texts:
    domain: str
    private: list[str]
    test: list[str]


def read_texts(settings: PeSgd) -> Texts:
    test = _rows(settings, "test_data") if settings.test_data is not None else []
    held_out = [text(row, settings.text_column) for row in test]
    if settings.data is None:
        shipped = sentences()
        domain = settings.domain or _SHIPPED_DOMAIN
        return Texts(domain, shipped[:_SHIPPED_PRIVATE], held_out or shipped[-_SHIPPED_TEST:])
    if not settings.domain.strip():
        raise settings.where("data").error('say in one public line what these texts are: --set domain="..."')
    person = settings.person_column
    rows = _rows(settings, "data", *filter(None, [person]))
    known = {text(row, settings.text_column).strip() for row in rows}
    for row, each in zip(test, held_out, strict=True):
        if each.strip() in known:
            raise row.origin.error("this test text is also in the private data, and its loss would get no noise.")
    first: dict[str | int, str] = {}
    for whose, row in zip(names(rows, person) if person else range(len(rows)), rows, strict=True):
        first.setdefault(whose, text(row, settings.text_column))
    return Texts(settings.domain, list(first.values()), held_out)


def _rows(settings: PeSgd, key: str, *columns: str) -> list[Block]:
    return read_rows(settings.path(key), [settings.text_column, *columns], named_at=settings.where(key))
