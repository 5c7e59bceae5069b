"""Renders the templates of pages."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ..record import Verdict
from ..text import clipped, counted, listed, visible
from . import wording

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str | Path, **values: Any) -> str:
    """Render one of the report's templates by name, or by its path one that builds on them."""
    path = _TEMPLATES / template
    return _environment(path.parent).get_template(path.name).render(values)


@cache
def _environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([folder, _TEMPLATES]),
        autoescape=True,
        finalize=_reveal,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(say=wording, Verdict=Verdict, clipped=clipped, counted=counted, listed=listed)
    environment.filters["number"] = "{:,}".format
    return environment


def _reveal(value: Any) -> Any:
    """Applied to every value that a template prints, before it is escaped."""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
