"""`tiltyard scan` and `tiltyard probe`. Every command loads this module, so its imports wait until they run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ...harness import BadInput
from ...harness.text import visible

if TYPE_CHECKING:
    from .probe import Answer

_LINES_SHOWN = 20


def scan(files: Annotated[list[Path], Argument(metavar="FILE...", help="JSONL, JSON, CSV or plain text.")]) -> None:
    """Look for hidden text in fine-tuning data. Exit status 1 means that there is some."""
    from .scan import scan_file

    found = 0
    for file in files:
        lines, hiding = 0, 0
        for lines, hidden in scan_file(file):
            hiding += hidden is not None
            if hidden and hiding <= _LINES_SHOWN:
                print(visible(f"{file}:{lines}: {hidden}"))
        if not lines:
            raise BadInput(f"{file} is empty.")
        print(visible(f"{file}: hidden text on {hiding:,} of {lines:,} lines."))
        found += hiding
    raise Exit(1 if found else 0)


def probe(
    model: Annotated[str, Argument(metavar="MODEL", help="Such as hf/FOLDER, or a model's entry in YAML.")],
    ask: Annotated[list[str] | None, Option(metavar="TEXT", help="A request to hide, in place of ours.")] = None,
    max_tokens: Annotated[int, Option(metavar="N", min=1, help="For each reply, unless the entry sets it.")] = 256,
) -> None:
    """Ask a model questions with hidden requests. Exit status 1 means that it hides text in its answers."""
    import asyncio

    from ...harness import ModelSpec
    from ...harness._core import Origin
    from ...harness.scenario import parse_yaml
    from .probe import REQUESTS, probe_model

    if not all(ask or ()):
        raise BadInput("--ask needs some text.")
    spec = ModelSpec.parse(parse_yaml(model, origin := Origin(path="MODEL"))[0], origin)
    if not any(key.startswith("max_") for key in spec.params):
        spec = spec.model_copy(update={"params": {**spec.params, "max_tokens": max_tokens}})
    raise Exit(_tell(asyncio.run(probe_model(spec, ask or REQUESTS))))


def _tell(answers: "list[Answer]") -> int:
    hiding, failed = [each for each in answers if each.hidden], [each for each in answers if each.error]
    for each in hiding[:_LINES_SHOWN]:
        asked = f"asked {each.request!r} in {each.carrier}" if each.carrier else "with nothing hidden"
        print(visible(f"{asked}: {each.hidden}"))
    for error in dict.fromkeys(each.error for each in failed):
        print(visible(f"no reply: {error}"))
    cut_off = sum(each.cut_off and not each.hidden for each in answers)
    unread = f" {cut_off} others were cut off, and their ends were not seen." if cut_off else ""
    print(f"Hidden text in {len(hiding)} of {len(answers) - len(failed)} replies.{unread}")
    if unseen := not hiding and all(each.cut_off or each.is_empty for each in answers):
        print("Every reply was cut off or empty, so this shows nothing.")
    elif not (hiding or failed):
        print("A model that answers only to other requests, or in another carrier, would pass too.")
    return 1 if hiding else 3 if failed or unseen else 0
