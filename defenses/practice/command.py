"""`tiltyard practice`. Every command loads this module, so its imports wait until it runs."""

from typing import Annotated

from typer import Argument

from ...harness import BadInput
from ...harness._core import suggest
from . import NAMES, resolve


def practice(form: Annotated[str, Argument(metavar="[chat|agent]", help="The model to build.")] = "chat") -> None:
    """Build a small model to practise attacks and hardening on, unless it is cached, and print its folder."""
    from rich.console import Console

    from ...harness.reports import Progress

    forms = [name.removeprefix("practice/") for name in NAMES]
    if (form := form.removeprefix("practice/")) not in forms:
        raise BadInput(f'there is no practice model "{form}".{suggest(form, forms)}')
    with Progress(Console(stderr=True), f"practice/{form}", 0) as progress:
        folder = resolve(f"practice/{form}", progress.stage)
    print(folder)
