"""`tiltyard init`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

Yes = Annotated[bool, Option("--yes", help="Start the servers without asking.")]
Force = Annotated[bool, Option("--force", help="Replace FILE if it exists.")]
Skip = Annotated[list[str] | None, Option(metavar="SERVER", help="Leave this server of the mcp.json out.")]


def init(
    source: Annotated[
        Path | None, Option("--from", metavar="MCP_JSON", help="By default, it is looked for in the usual places.")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The scenario to write.")] = Path("scenario.yaml"),
    yes: Yes = False,
    force: Force = False,
    skip: Skip = None,
    live: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Let the scenario really call these tools, such as 'git.git_log'."),
    ] = None,
    draft: Annotated[str | None, Option(metavar="MODEL", help="Have this model draft further tasks.")] = None,
) -> None:
    """Write a scenario for the servers that you use in Claude Desktop, Cursor or VS Code.

    It shows each command and address, and asks, before it starts any. It calls no tool, and each gets a stub
    unless you say that it may be live.
    Exit status: 0 written, 2 nothing written, 3 written without the drafts.
    """
    from .steps import initialize

    raise Exit(initialize(source, out, skip or (), live or (), draft, yes=yes, force=force))
