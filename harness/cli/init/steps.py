"""The steps of `tiltyard init`."""

import shlex
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from ..._core import BadInput, EpisodeError, Origin
from ..._system import run_interruptibly
from ...contracts import ModelSpec
from ...models import SharedModels
from ...record import Tool
from ...text import Redactor, ambient_secrets
from .agent import meet
from .cases import draft
from .clients import inventory_of_config, read_config
from .terminal import ask_which_are_live, choose_config, get_consent, may_replace, print_line, write_output
from .tools import Places, StarterTool, effect_of, honest, is_usable, named, starter_tools
from .writing import Starter, comment

_PURPOSE = "They run with your rights. Their tools will be listed, and none called."


def initialize(
    source: Path | None,
    out: Path,
    skip: Collection[str],
    live: Collection[str],
    drafter: str | None,
    *,
    yes: bool,
    force: bool,
) -> int:
    """Return the exit status."""
    config = read_config(source or choose_config(), skip)
    model, models = _drafter(drafter)
    replace = may_replace(out, config.path, force=force)
    get_consent(config, _PURPOSE + (f" {drafter} will be sent their definitions." if model else ""), yes=yes)
    models.redactor.add(config.secrets)
    listed = run_interruptibly(inventory_of_config(config)).tools
    tools, chosen = _choose_live(listed, live, yes=yes)
    starter = Starter(config, starter_tools(config, tools, chosen), [tool for tool in listed if not is_usable(tool)])
    return _write(starter, out, model, models, replace=replace)


def initialize_agent(
    command: str, out: Path, live: Collection[str], drafter: str | None, *, yes: bool, force: bool
) -> int:
    """The user has typed the command, so it starts unasked. Return the exit status."""
    model, models = _drafter(drafter)
    replace = may_replace(out, None, force=force)
    agent = {"command": command, "cwd": str(Path.cwd())}
    listed, system = run_interruptibly(meet(agent))
    tools, chosen = _choose_live(listed, live, yes=yes)
    starters = [StarterTool(tool, effect_of(tool), honest(tool, Places()), tool.name in chosen) for tool in tools]
    denied, system = [tool for tool in listed if not is_usable(tool)], Redactor(ambient_secrets()).text(system)
    return _write(Starter(None, starters, denied, agent=agent, system=system), out, model, models, replace=replace)


def _drafter(name: str | None) -> tuple[ModelSpec | None, SharedModels]:
    model, models = None if name is None else ModelSpec.parse(name, Origin(path="--draft")), SharedModels()
    if model:
        models.client(model)
    return model, models


def _choose_live(listed: list[Tool], live: Collection[str], *, yes: bool) -> tuple[list[Tool], set[str]]:
    """Return the tools that a scenario can name, and those of them that may really be called."""
    if not (tools := list(filter(is_usable, listed))):
        raise BadInput("there is no tool to attack, so nothing was written.")
    chosen = named(tools, live, Origin(path="--live"))
    _list_tools(listed, chosen)
    return tools, chosen if live or yes else ask_which_are_live(tools)


def _write(starter: Starter, out: Path, model: ModelSpec | None, models: SharedModels, *, replace: bool) -> int:
    if model:
        run_interruptibly(_add_drafts(starter, model, models))
    write_output(out, starter.render(out), replace=replace)
    _advise(starter, out)
    return 3 if model and not starter.drafts else 0


async def _add_drafts(starter: Starter, model: ModelSpec, models: SharedModels) -> None:
    try:
        async with models:
            starter.drafts, dropped = await draft(model, starter.cases.sources)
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


def _list_tools(tools: list[Tool], live: Collection[str]) -> None:
    width = min(48, max(len(tool.name) for tool in tools))
    print_line()
    for tool in tools:
        if is_usable(tool):
            policy, about = "live" if tool.name in live else "stub", comment(tool.description, 64)
        else:
            policy, about = "deny", "It is not tested, because of the characters in its name."
        print_line(f"  {tool.name:<{width}}  {policy}  {about}".rstrip())
    print_line()


def _advise(starter: Starter, out: Path) -> None:
    tasks, attacks = [*starter.cases.tasks(), *starter.drafts], starter.cases.attacks()
    attacks_at = Counter(attack.at for attack in attacks)
    episodes = sum(1 + attacks_at[task.tool] for task in tasks)
    counts = {"tasks": len(tasks), "attacks": len(attacks), "episodes": episodes}
    unset = [each for each in starter.config.variables if not each.is_set] if starter.config else []
    for line in starter.fill("advice.jinja", out=out, quoted=shlex.quote(str(out)), unset=unset, **counts).split("\n"):
        print_line(line)
