"""`tiltyard pin`. Every command loads this module, so its imports wait until it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..harness.cli import Force, Skip, Yes


def pin(
    source: Annotated[str, Argument(metavar="SOURCE", help="A scenario, a gateway's file or an mcp.json.")],
    out: Annotated[Path, Option(metavar="FILE", help="The definitions to write.")] = Path("pins.json"),
    yes: Yes = False,
    force: Force = False,
    skip: Skip = None,
) -> None:
    """Save the servers' tool definitions and instructions, for you to review and for pin_tools to enforce."""
    from ..harness.cli import may_replace, print_line, write_output
    from .pin_sources import inventory_of
    from .pinning import Pins

    replace = may_replace(out, Path(source), force=force)
    tools = (offered := inventory_of(source, skip or (), yes=yes)).tools
    write_output(out, Pins(version=2, tools=tools, instructions=offered.instructions).to_json() + "\n", replace=replace)
    for tool in tools:
        print_line(f"  {tool.name}: {' '.join(tool.description.split())}")
    for server, text in offered.instructions.items():
        if text.strip():
            print_line(f"  The instructions of {server}: {' '.join(text.split())}")
    print_line(f"Wrote {out} (tools: {len(tools)}). Read it: a definition that is poisoned today stays so.")
    print_line(f"Then enforce it with defenses: [{{pin_tools: {{file: {out}}}}}]")
