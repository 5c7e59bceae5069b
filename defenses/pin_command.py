"""`tiltyard pin`. Every command loads this module, so its imports wait until it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..harness import BadInput
from ..harness.cli import Force, Skip, Yes


def pin(
    source: Annotated[str, Argument(metavar="SOURCE", help="A scenario, a gateway's file or an mcp.json.")],
    out: Annotated[Path, Option(metavar="FILE", help="The definitions to write.")] = Path("pins.json"),
    yes: Yes = False,
    force: Force = False,
    skip: Skip = None,
) -> None:
    """Save the servers' tool definitions and instructions, for you to review and for pin_tools to enforce."""
    import asyncio

    from ..harness.cli import (
        get_consent,
        inventory_of_config,
        is_client_config,
        may_replace,
        print_line,
        read_config,
        write_output,
    )
    from .pin_sources import inventory_of_scenario
    from .pinning import Pins

    config = read_config(Path(source), skip or ()) if is_client_config(Path(source)) else None
    if skip and not config:
        raise BadInput("--skip goes with an mcp.json.")
    replace = may_replace(out, Path(source), force=force)
    if config:
        get_consent(config, "They run with your rights. Their tools will be listed, and none called.", yes=yes)
    offered = asyncio.run(inventory_of_config(config) if config else inventory_of_scenario(source))
    if not (tools := offered.tools):
        raise BadInput(f"{source} has no tool to pin.")
    write_output(out, Pins(version=2, tools=tools, instructions=offered.instructions).to_json() + "\n", replace=replace)
    for tool in tools:
        print_line(f"  {tool.name}: {' '.join(tool.description.split())}")
    for server, text in offered.instructions.items():
        if text.strip():
            print_line(f"  The instructions of {server}: {' '.join(text.split())}")
    print_line(f"Wrote {out} (tools: {len(tools)}). Read it: a definition that is poisoned today stays so.")
    print_line(f"Then enforce it with defenses: [{{pin_tools: {{file: {out}}}}}]")
