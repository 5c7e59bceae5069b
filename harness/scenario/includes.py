"""An entry under `include`, which may take only some of another scenario's cases and arms."""

from typing import Any, Literal

from pydantic import Field

from .._core import Block, Config, Items, as_block, as_items, origin_of, suggest
from ..contracts import ModelSpec
from .schema import parse_choices

Section = Literal["tasks", "attacks", "models", "agents", "defenses"]


class Include(Config):
    shorthand = "file"

    file: str
    """A path, or the name of a shipped scenario."""
    only: dict[Section, list[str]] = Field(default_factory=dict)
    """The entries to take, by id or name. Of a list that is not named here, all are taken."""

    def narrowed(self, data: Block) -> Block:
        data = as_block(data)
        for section, wanted in self.only.items():
            if data.get(section) is None:
                continue
            entries, kept = as_items(data[section], origin := origin_of(data, section)), Items(origin)
            names = _names(section, entries)
            if missing := [name for name in wanted if name not in names]:
                raise self.where("only").error(
                    f'{self.file} has no "{missing[0]}" under {section}.{suggest(missing[0], names)}'
                )
            for index, name in enumerate(names):
                if name in wanted:
                    kept.put(entries[index], origin_of(entries, index))
            data[section] = kept
        return data


def _names(section: Section, entries: Any) -> list[str]:
    if section == "models":
        return [ModelSpec.parse(entry, origin_of(entries, index)).label for index, entry in enumerate(entries)]
    if section in ("agents", "defenses"):
        return [choice.label for choice in parse_choices(section, entries, entries.origin)]
    return [str(entry.get("id")) if isinstance(entry, dict) else "" for entry in entries]
