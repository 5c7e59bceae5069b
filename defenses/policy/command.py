"""`tiltyard policy draft`. Every command loads this module, so its imports wait until it runs."""

import json
from pathlib import Path
from shlex import quote
from typing import Annotated, Literal

from typer import Argument, Option

from ...harness import BadInput
from ...harness.cli import Force, Skip, Yes


def policy(
    action: Annotated[Literal["draft"], Argument(metavar="draft", help="The only action.")],
    source: Annotated[str | None, Argument(help="A scenario, a gateway's file or an mcp.json.")] = None,
    tools: Annotated[Path | None, Option(metavar="FILE", help="A saved tools/list result, in place of SOURCE.")] = None,
    traces: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Clean runs: conversations, an audit log or a run folder.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="M", help="Ask this model about tools that are not recognised.")
    ] = None,
    accept: Annotated[bool, Option("--accept", help="Take every proposal unreviewed. The file says so.")] = False,
    out: Annotated[Path, Option(metavar="FILE", help="The policy to write.")] = Path("policy.yaml"),
    yes: Yes = False,
    force: Force = False,
    skip: Skip = None,
) -> None:
    """Draft a call policy, with what each permission saves in questions and what it opens. No tool is called."""
    from ...harness._core import Origin
    from ...harness.cli import confirms, may_replace, print_line, write_output
    from ...harness.runner import read_tools
    from ..pin_sources import inventory_of
    from .drafting import drafted
    from .proposals import TrustRequest
    from .writing import as_yaml

    if bool(source) == bool(tools):
        raise BadInput("give either SOURCE, such as a scenario or an mcp.json, or --tools FILE.")
    inputs = [tools or Path(source or ""), *(traces or ())]
    replace = may_replace(out, next((each for each in inputs if each.resolve() == out.resolve()), None), force=force)
    found = (
        read_tools(tools, Origin(path="--tools")) if tools else inventory_of(source or "", skip or (), yes=yes).tools
    )
    draft, remarks = drafted(found, traces or [], model)
    accepted = set(draft.proposals if accept else ())
    if not accept and confirms("Do only people whom you trust write this agent's requests?"):
        accepted.add(TrustRequest())
    write_output(out, as_yaml(draft, accepted, unreviewed=accept), replace=replace)
    for line in remarks:
        print_line(line)
    state = "accepted unreviewed" if accept else "commented out, for you to confirm"
    print_line(f"Wrote {out}, with {len(draft.proposals)} proposals {state}.")
    defense = quote(f"{{policy: {{file: {json.dumps(str(out), ensure_ascii=False)}}}}}")
    print_line(f"Enforce it with --defense {defense}, in tiltyard run or tiltyard replay.")
