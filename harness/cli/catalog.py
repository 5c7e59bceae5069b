"""`tiltyard list` and `tiltyard schema`."""

import inspect
import json
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument

from .._core import BadInput, suggest
from ..text import visible


def list_installed(
    group: Annotated[
        str | None, Argument(help="Such as scenarios, attack_types or defenses; shows options too.")
    ] = None,
) -> None:
    """List the installed scenarios, attacks, defenses and the rest."""
    from ..contracts import plugins

    groups: list[plugins.Group] = [each for each in plugins.GROUPS if each != "commands"]
    wanted = group and group.replace("-", "_")
    if wanted and wanted not in groups:
        raise BadInput(f'there is no group "{group}".{suggest(wanted, groups)}')
    for each in groups:
        if wanted in (None, each) and (entries := list(_scenarios() if each == "scenarios" else _plugins(each))):
            print(each)
            width = max(len(name) for name, _, _ in entries)
            for name, summary, details in entries:
                print(visible(f"  {name:{width}}  {summary}"))
                for line in details if wanted else ():
                    print(visible(f"  {'':{width}}    {line}"))


def _scenarios() -> Iterator[tuple[str, str, list[str]]]:
    from ..scenario import shipped, summary

    return ((name, _first_line(summary(source)), []) for name, source in sorted(shipped().items()))


def _plugins(group: Any) -> Iterator[tuple[str, str, list[str]]]:
    from ..contracts import plugins

    for name in plugins.names(group):
        try:
            plugin = plugins.find(group, name)
        except BadInput as error:
            yield name, f"unavailable: {error}", []
            continue
        fields = getattr(plugin, "model_fields", {})
        details = [
            f"{field.alias or key}: {_first_line(field.description)}".strip(": ") for key, field in fields.items()
        ]
        if ids := getattr(plugin, "owasp", ()):
            details.insert(0, f"{plugin.side} side; OWASP {', '.join(ids)}")
        yield name, _first_line(inspect.getdoc(plugin)), details


def _first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0]


def schema() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    from ..scenario import json_schema

    print(json.dumps(json_schema(), indent=2))
