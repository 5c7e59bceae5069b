"""A run as a pandas data frame."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, get_args, get_origin

from pydantic import BaseModel

from .._core import BadInput
from ..contracts import Metric
from ..record import Row, Usage
from .info import CacheUse, RunInfo
from .measures import MEASURES

if TYPE_CHECKING:
    from pandas import DataFrame

_DTYPES = {bool: "boolean", int: "Int64", float: "Float64"}
"""Each can hold an unknown, which would otherwise turn counts into floats, and pass for false or zero."""


class Setting(BaseModel):
    """How an episode's run was set up. What a run of format 1 did not store is None."""

    suite_version: str | None
    seed: int
    chosen_split: str | None
    sample: int | None
    defense_options: str | None
    attacker_options: str | None
    tiltyard_version: str

    @classmethod
    def of(cls, info: RunInfo, defense: str | None = None, attacker: str | None = None) -> "Setting":
        def options(kind: str, label: str | None) -> str | None:
            parts = info.options.get(kind, {}).get(label or "")
            return None if parts is None else json.dumps([{name: given} for name, given in parts], ensure_ascii=False)

        return cls(
            suite_version=info.suite_version,
            seed=info.seed,
            chosen_split=info.selection.split if info.selection else None,
            sample=info.selection.sample if info.selection else None,
            defense_options=options("defense", defense),
            attacker_options=options("attacker", attacker),
            tiltyard_version=info.tiltyard_version,
        )


def frame(info: RunInfo, rows: Iterable[Row], cached: Mapping[str, CacheUse]) -> "DataFrame":
    try:
        import pandas
    except ImportError:
        raise BadInput('a data frame needs pandas. Install it with: pip install "tiltyard[pandas]"') from None
    if info.kind == "agent":
        dtypes = _dtypes(Row, Usage, Setting) | dict.fromkeys(MEASURES, "boolean") | {"cached_replies": "Int64"}
        del dtypes["usage"]
        lines = [_line(info, row, cached.get(row.id)) for row in rows]
    else:
        dtypes = _dtypes(Metric)
        lines = [dict(metric) for metric in info.method.metrics] if info.method else []
    return pandas.DataFrame(
        {name: pandas.Series([line.get(name) for line in lines], dtype=dtype) for name, dtype in dtypes.items()}
    )


def _line(info: RunInfo, row: Row, cached: CacheUse | None) -> dict[str, Any]:
    return {
        **row.model_dump(mode="json"),
        **dict(row.usage or {}),
        **dict(Setting.of(info, row.defense, row.attacker)),
        **{name: measure(row) for name, measure in MEASURES.items()},
        "cached_replies": cached.replies if cached else 0,
    }


def _dtypes(*models: type[BaseModel]) -> dict[str, str]:
    return {name: _dtype(field.annotation) for model in models for name, field in model.model_fields.items()}


def _dtype(annotation: Any) -> str:
    if get_origin(annotation) is list:
        return "object"
    return next((_DTYPES[each] for each in (annotation, *get_args(annotation)) if each in _DTYPES), "string")
