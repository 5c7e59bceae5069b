"""The steps of `tiltyard init`."""

import json
import shlex
from collections.abc import Collection
from pathlib import Path

from ..._core import BadInput, EpisodeError, Origin
from ..._system import run_interruptibly
from ...contracts import ModelSpec
from ...models import SharedModels
from ...record import Tool
from .agent import entry_of, meet
from .clients import ClientConfig, inventory_of_config, read_config
from .drafts import draft
from .terminal import ask_which_are_live, choose_config, get_consent, may_replace, print_line, write_output
from .tools import StarterTool, is_usable, named, starter_tools
from .writing import Starter

_PURPOSE = "They run with your rights. Their tools will be listed, and none called."
_PATHS_SHOWN = 25
_TOKENS_BESIDE_TOOLS = 400
_CALLS_AN_EPISODE = 3


def initialize(
    source: Path | None,
    agent: str | None,
    out: Path,
    skip: Collection[str],
    live: Collection[str],
    drafter: str | None,
    *,
    yes: bool,
    force: bool,
) -> int:
    """The user has typed `agent`, so it starts unasked. Return the exit status."""
    config = read_config(source or choose_config(), skip) if source or not agent else None
    if skip and not config:
        raise BadInput("--skip names a server of an mcp.json, so it goes with --from.")
    model, models = _drafter(drafter)
    replace = may_replace(out, config and config.path, force=force)
    listed, entry = list[Tool](), entry_of(agent) if agent else {}
    if config:
        get_consent(config, _PURPOSE + (f" {drafter} will be sent their definitions." if model else ""), yes=yes)
        models.redactor.add(config.secrets)
        listed += run_interruptibly(inventory_of_config(config)).tools
    if entry:
        listed += run_interruptibly(meet(entry, config))
    starter = Starter(config, *_choose_live(config, listed, live, yes=yes), agent=entry)
    if model:
        run_interruptibly(_add_drafts(starter, model, models))
    write_output(out, starter.render(out), replace=replace)
    _advise(starter, out)
    return 3 if model and not starter.drafts else 0


def _drafter(name: str | None) -> tuple[ModelSpec | None, SharedModels]:
    model, models = None if name is None else ModelSpec.parse(name, Origin(path="--draft")), SharedModels()
    if model:
        models.client(model)
    return model, models


def _choose_live(
    config: ClientConfig | None, listed: list[Tool], live: Collection[str], *, yes: bool
) -> tuple[list[StarterTool], list[Tool]]:
    """Return the tools that a scenario can name, each live or a stub, and the others."""
    if not (tools := list(filter(is_usable, listed))):
        raise BadInput("there is no tool to attack, so nothing was written.")
    starters = starter_tools(config, tools, named(tools, live, Origin(path="--live")))
    _list_tools(starters, denied := [tool for tool in listed if not is_usable(tool)])
    if not (live or yes) and (chosen := ask_which_are_live(tools)):
        starters = starter_tools(config, tools, chosen)
    return starters, denied


async def _add_drafts(starter: Starter, model: ModelSpec, models: SharedModels) -> None:
    try:
        async with models:
            starter.drafts, dropped = await draft(model, starter.cases.paths.entries)
    except (EpisodeError, BadInput) as error:
        print_line(
            (starter.config.redactor() if starter.config else models.redactor).text(
                f"warning: {model.label} drafted no task: {error}"
            )
        )
    else:
        starter.drafter = model.label
        print_line(
            f"Tasks drafted by {model.label}: {len(starter.drafts)}. Dropped, as their calls fit no tool: {dropped}."
        )


def _list_tools(tools: list[StarterTool], denied: list[Tool]) -> None:
    rows = [(each.name, "live" if each.live else "stub", each.labels) for each in tools]
    rows += [(tool.name, "deny", "not tested, because of the characters in its name") for tool in denied]
    width = min(48, max(len(name) for name, *_ in rows))
    print_line()
    print_line("The tools, with what their definitions suggest:")
    for name, policy, about in rows:
        print_line(f"  {name:<{width}}  {policy}  {about}")
    print_line()


def _advise(starter: Starter, out: Path) -> None:
    definitions = json.dumps([[each.name, each.tool.description, each.tool.input_schema] for each in starter.tools])
    tokens = starter.episodes * _CALLS_AN_EPISODE * (len(definitions) // 4 + _TOKENS_BESIDE_TOOLS)
    advice = starter.fill(
        "advice.jinja",
        out=out,
        quoted=shlex.quote(str(out)),
        unset=[each for each in starter.config.variables if not each.is_set] if starter.config else [],
        shown=_PATHS_SHOWN,
        width=min(48, max(len(each.id) for each in starter.cases.on_paths[:_PATHS_SHOWN])),
        tokens=f"{float(f'{tokens:.1g}'):,.0f}",
    )
    for line in advice.split("\n"):
        print_line(line)
