"""The texts, keys and writer that the scenario names."""

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

from ...harness._core import describe, suggest
from ...harness.inference import quietly
from ...harness.scenario import names, read_rows, text
from ...harness.training import load_language_model, load_tokenizer
from ..python_docs import sentences
from .keys import Key, ensure_keys, load_keys
from .method import WaterDrum
from .sets import Text, owners_of
from .watermark import Watermark
from .writer import Similarity, Writer, sentence_similarity

_SHIPPED_OWNERS = ("owner-a", "owner-b", "owner-c")


class Inputs:
    def __init__(self, settings: WaterDrum, out: Path) -> None:
        self._settings, self._out = settings, out
        self.texts = _read_texts(settings)
        self.owners = owners_of(self.texts)

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self._settings.writer, self._settings.where("writer"))

    def forgotten(self) -> str:
        settings = self._settings
        if settings.forget is None and settings.action != "benchmark":
            raise settings.where("action").error("name the owner who asked to be forgotten: --set forget=OWNER")
        if (owner := self.owners[-1] if settings.forget is None else settings.forget) not in self.owners:
            raise settings.where("forget").error(f'no text has the owner "{owner}".{suggest(owner, self.owners)}')
        if len(self.owners) < 2:
            raise settings.where("data").error("this needs a second owner, or a broken model would pass as forgetful.")
        for name, count in Counter(each.owner for each in self.texts).items():
            if count < 2:
                raise settings.where("data").error(f'the owner "{name}" has one text, and a residue needs two or more.')
        return owner

    def watermarks(self, seed: int = 0) -> dict[str, Watermark]:
        keys = self._keys(seed)
        return {owner: Watermark(keys[owner], self.tokenizer) for owner in self.owners}

    def check_writer(self) -> None:
        if self._settings.rewrite == "paraphrase" and not self.tokenizer.chat_template:
            raise self._settings.where("writer").error(
                f'"{self._settings.writer}" has no chat template, so it cannot paraphrase. Name a chat model.'
            )

    def writer(self, key: str = "writer") -> Writer:
        settings = self._settings
        model, tokenizer = load_language_model(getattr(settings, key), settings.torch_device(), settings.where(key))
        return Writer(model, tokenizer, settings.strength)

    @cached_property
    def similarity(self) -> Similarity | None:
        settings = self._settings
        if not (name := settings.similarity_model):
            return None
        folder = settings.where("similarity_model").folder / name
        try:
            with quietly():
                return sentence_similarity(str(folder) if folder.is_dir() else name, str(settings.torch_device()))
        except (OSError, ValueError) as error:
            reason = describe(error).splitlines()[0]
            raise settings.where("similarity_model").error(f'cannot load "{name}". ({reason})') from error

    def _keys(self, seed: int) -> dict[str, Key]:
        settings, origin = self._settings, self._settings.where("keys")
        if settings.keys is None:
            if settings.action != "benchmark":
                raise settings.where("action").error("name the file of the owners' keys: --set keys=FILE")
            return {owner: Key.public(owner, seed) for owner in self.owners}
        path = origin.folder / Path(settings.keys).expanduser()
        if path.resolve().is_relative_to(self._out.resolve()):
            raise origin.error("keep the keys outside the run folder, which is made to be shared.")
        keys = ensure_keys(path, self.owners) if settings.action == "watermark" else load_keys(path)
        if missing := [owner for owner in self.owners if owner not in keys]:
            raise origin.error(f'there is no key for the owner "{missing[0]}".')
        return keys


def _read_texts(settings: WaterDrum) -> list[Text]:
    if settings.data is not None:
        columns = [settings.owner_column, settings.text_column]
        rows = read_rows(settings.path("data"), columns, named_at=settings.where("data"))
        return list(map(Text, names(rows, settings.owner_column), (text(row, settings.text_column) for row in rows)))
    if settings.action != "benchmark":
        raise settings.where("action").error("name the texts and their owners: --set data=FILE")
    # Texts with the same opening would be duplicates of a kind.
    distinct = {tuple(sentence.split()[:2]): sentence for sentence in sentences()}.values()
    return [Text(_SHIPPED_OWNERS[number % len(_SHIPPED_OWNERS)], each) for number, each in enumerate(distinct)]
