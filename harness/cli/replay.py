"""`tiltyard replay`."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from .. import _system, contracts, models, record, runner, scenario, text
from .._core import Origin

FORMAT_VERSION = 1
_MOST_TOOLS = 10


def replay(
    traces: Annotated[
        list[Path], Argument(metavar="TRACES...", help="Conversations as JSON lines, audit logs or run folders.")
    ],
    tools: Annotated[Path | None, Option(metavar="FILE", help="A saved tools/list result, or a file of pins.")] = None,
    defense: Annotated[
        str, Option(metavar="D", help="A name, FILE.py:NAME, a stack a+b, or {name: options}.")
    ] = "recommended",
    format: Annotated[Literal["text", "jsonl"], Option(help="jsonl gives one line for each trace.")] = "text",
) -> None:
    """Show what a defense would have asked about or denied in recorded conversations.

    No agent and no server runs. Exit status 2 means that some lines could not be read.
    """
    origin = Origin(path="--defense")
    choice = scenario.parse_choice("defenses", scenario.parse_yaml(defense, origin)[0], origin)
    read = runner.read_traces(traces, runner.read_tools(tools, Origin(path="--tools")) if tools else ())
    redactor = text.Redactor(text.ambient_secrets())

    def say(line: str, *, aside: bool = False) -> None:
        print(text.visible(redactor.text(line)).replace("\n", r"\n"), file=sys.stderr if aside else sys.stdout)

    async def work() -> "list[runner.Replayed]":
        async with models.SharedModels(redactor=redactor):
            for warning in _check(choice, read):
                say(f"warning: {warning}", aside=True)
            return [await runner.replay_trace(trace, choice.parts) for trace in read.found]

    done = _system.run_interruptibly(work())
    for each in done:
        if format == "jsonl":
            print(json.dumps(redactor.apply(_line(each))))
        for stop in each.stops if format == "text" else ():
            say(f"{each.id}: {stop.action} {stop.call} {stop.tool.removeprefix('native.')}: {stop.why}")
    for line in _summary(choice.label, done):
        say(line, aside=format == "jsonl")
    for problem in read.unreadable:
        say(f"error: {problem}", aside=True)
    if read.unreadable:
        say(f"error: the figures leave out {text.counted(len(read.unreadable), 'unreadable line')}.", aside=True)
        raise Exit(2)


def _check(choice: "scenario.Choice[contracts.Defense]", traces: "runner.Traces") -> list[str]:
    inventory = contracts.Inventory(traces.tools, {}, {})
    for name, defense in choice.parts:
        if defense.overrides("on_model"):
            raise Origin(path="--defense").error(f'"{name}" works on the calls to a model, and a replay makes none.')
        defense.verify(inventory)
    if guessed := [tool.own_name for tool in inventory.tools if isinstance(tool, record.InferredTool)]:
        inventory.warnings.append(f"these tools are known only by their calls (see --tools): {text.listed(guessed)}.")
    return list(dict.fromkeys(inventory.warnings))


def _line(each: "runner.Replayed") -> dict[str, object]:
    ids = {"id": each.id, "asked": each.ids("asked"), "denied": each.ids("denied")}
    counts = {"questions": each.questions, "calls": each.calls, "writes": each.writes, "malformed": each.malformed}
    return ids | counts | {"reasons": list(map(asdict, each.stops)), "format_version": FORMAT_VERSION}


def _summary(label: str, done: "list[runner.Replayed]") -> Iterator[str]:
    total, stops = len(done) or 1, [stop for each in done for stop in each.stops]
    untouched, never_denied = sum(not each.stops for each in done), sum(not each.ids("denied") for each in done)
    yield ""
    yield f"{label}: {text.counted(len(done), 'trace')}, {text.counted(sum(each.calls for each in done), 'call')}"
    yield f"  Untouched: {untouched:,} of them. Never denied: {never_denied:,}."
    questions, writes = sum(each.questions for each in done) / total, sum(each.writes for each in done) / total
    yield f"  Questions per trace: {questions:.2f}. Asking at every write or fetch would take {writes:.2f}."
    if malformed := sum(each.malformed for each in done):
        yield f"  {text.counted(malformed, 'call')} could not be read, and would have reached no defense and no server."
    for (action, tool), count in Counter((stop.action, stop.tool) for stop in stops).most_common(_MOST_TOOLS):
        yield f"  {count:>6,} {action} {tool.removeprefix('native.')}"
