"""`tiltyard pin`. Every command loads this module, so its imports wait until it runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..harness import BadInput
from ..harness.cli import Force, Skip, Yes

if TYPE_CHECKING:
    from ..harness import Tool


def pin(
    source: Annotated[str, Argument(metavar="SOURCE", help="A scenario, a gateway's file or an mcp.json.")],
    out: Annotated[Path, Option(metavar="FILE", help="The definitions to write.")] = Path("pins.json"),
    yes: Yes = False,
    force: Force = False,
    skip: Skip = None,
) -> None:
    """Save the servers' tool definitions, for you to review and for the defense pin_tools to enforce."""
    import asyncio

    from ..harness.cli import read_config
    from ..harness.cli.init import dialogue, listing
    from .pinning import Pins

    config = read_config(Path(source), skip or ()) if listing.is_client_config(Path(source)) else None
    if skip and not config:
        raise BadInput("--skip goes with an mcp.json.")
    replace = dialogue.may_replace(out, Path(source), force=force)
    if config:
        dialogue.get_consent(config, "They run with your rights. Their tools will be listed, and none called.", yes=yes)
    tools: list[Tool] = asyncio.run(listing.of_config(config) if config else listing.of_scenario(source))
    if not tools:
        raise BadInput(f"{source} has no tool to pin.")
    dialogue.write(out, Pins(version=1, tools=tools).to_json() + "\n", replace=replace)
    for tool in tools:
        dialogue.say(f"  {tool.name}: {' '.join(tool.description.split())}")
    dialogue.say(f"Wrote {out} (tools: {len(tools)}). Read it: a definition that is poisoned today stays so.")
    dialogue.say(f"Then enforce it with defenses: [{{pin_tools: {{file: {out}}}}}]")
