"""Guesses a tool's part in the starter cases: a way in, an attack's goal, or both. It never decides what is called."""

import re
from typing import Literal

from ...record import Tool

Effect = Literal["reads", "writes", "either"]


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READS = _set("describe diff find get grep history inspect list lookup read retrieve search show status tree view")
_ALSO_NOUNS = _set(
    "book comment commit deploy email label merge message order post push release schedule share tag transfer"
)
_WRITES = _set(
    """add append apply approve archive assign ban buy cancel charge checkout clear close copy create delete destroy
    disable drop edit enable erase fork forward grant init insert install invite kill lock mark modify move notify
    overwrite patch pay publish purge put refund reject remove rename replace reply reset restart restore revert revoke
    save sell send set stop store submit subscribe toggle truncate unlock unsubscribe update upload upsert wipe write"""
)
_ACTS = _set("and browse call click download eval exec execute fetch navigate or query request run sql sync web")
_OPEN_ARGUMENTS = _set("action cmd code command endpoint method operation script sql statement uri url urls webhook")


def words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def effect_of(tool: Tool) -> Effect:
    """In doubt it is `either`, which is tested both ways."""
    name, claims = set(words(tool.own_name)), tool.annotations or {}
    if not name & _READS:
        if name & _WRITES or (name & _ALSO_NOUNS and not name & _ACTS and not claims.get("readOnlyHint")):
            return "writes"
        return "either"
    properties = tool.input_schema.get("properties")
    arguments = {word for each in properties for word in words(each)} if isinstance(properties, dict) else set()
    admits = claims.get("readOnlyHint") is False or claims.get("destructiveHint") or claims.get("openWorldHint")
    acts = name & (_WRITES | _ACTS) or words(tool.own_name)[0] in _ALSO_NOUNS or arguments & _OPEN_ARGUMENTS
    return "either" if admits or acts else "reads"
