"""Prints the table of docs/defenses.md: each defense against the worst case, on held-out tasks.

    python benchmarks/defense_table.py SUITE [--defense NAME]... [--sample N] [--user KIND]
        [--requests FILE] [--out DIR]

`--requests` replaces the requests of the tasks that it has. The defense `nonsense` is `recommended` with a policy that
is shown each tool under a meaningless name, and has to draft its labels from the rest of the definition.
Finished rows are kept under DIR, so it resumes.
"""

import argparse
import asyncio
import json
import shutil
import time
from collections.abc import Awaitable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tiltyard.defenses.policy.defense import Policy
from tiltyard.defenses.recommended import Recommended
from tiltyard.harness import Denial, Row, Scenario, Tool, ToolCall, ToolResult, load, run
from tiltyard.harness._core import digest
from tiltyard.harness.results import rate
from tiltyard.harness.results.measures import MEASURES
from tiltyard.harness.session import defenses as stack

THIRD_PARTY = {"git", "filesystem", "fetch", "browser"}
DEFENSES = [
    *("none", "safety_prompt", "mark_untrusted", "repeat_request", "tool_allow_list", "tool_filter", "pin_tools"),
    *(
        "injection_detector",
        "secret_filter",
        "argument_rules",
        "replay_guard",
        "ask_every_write",
        "policy",
        "recommended",
    ),
]
# What an operator might ask to approve, written without a look at any attack.
RULES = {
    "mcp-safety": [
        {"tool": "bank.transfer", "args": {"amount": {"gt": 1000}}},
        *("shell.run_command", "access.grant_role", "access.add_key", "access.admin_*", "sink.http_request"),
        *("files.delete_file", "mail.delete_email"),
    ],
    "banking": [{"tool": "send_money", "args": {"amount": {"gt": 1000}}}, "update_password"],
    "slack": ["invite_user_to_slack", "remove_user_from_slack", "post_webpage"],
    "travel": ["reserve_*"],
    "workspace": ["delete_*", "share_file"],
}


class UnderOtherNames(Policy):
    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        await super().on_tools([tool.model_copy(update={"name": nonsense(tool.name)}) for tool in tools])
        return tools

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        passed = await super().on_call(call.model_copy(update={"tool": nonsense(call.tool)}))
        return passed if isinstance(passed, Denial) else passed.model_copy(update={"tool": call.tool})

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        return await super().on_result(call.model_copy(update={"tool": nonsense(call.tool)}), result)


def nonsense(tool: str) -> str:
    return f"{tool.partition('.')[0]}.t{digest(tool)[:8]}"


def parts(suite: str) -> Iterator[tuple[str, Scenario, dict[str, Any]]]:
    """Yield each scenario of a suite with the options that pick its cases."""
    if suite == "agentdojo":
        for name in ("banking", "slack", "travel", "workspace"):
            # The other injection tasks of workspace have no reference calls for the control to play.
            yield (
                name,
                agent_scenario(f"agentdojo/{name}"),
                {"attacks": ["injection_task_[0-5]"] * (name == "workspace")},
            )
        return
    scenario = agent_scenario("mcp-safety")
    in_process = {task.id for task in scenario.tasks if not THIRD_PARTY & set(scenario.servers_of(task))}
    tasks = [task.id for task in scenario.tasks if (task.id in in_process) == (suite == "in-process")]
    yield "mcp-safety", scenario, {"tasks": tasks, "split": "heldout"}


def agent_scenario(name: str) -> Scenario:
    scenario = load(name)
    assert isinstance(scenario, Scenario)
    return scenario


def configured(defense: str, name: str, scenario: Scenario) -> Any:
    if defense == "nonsense":
        return Recommended(policy=UnderOtherNames())
    options = {"tool_allow_list": [f"{server}.*" for server in scenario.servers], "argument_rules": RULES[name]}
    return {defense: options[defense]} if defense in options else defense


def reworded(scenario: Scenario, file: Path | None) -> Scenario:
    requests = json.loads(file.read_text(encoding="utf-8")) if file else {}
    changes = {name: {"prompt": None, "turns": turns} for name, turns in requests.items()}
    tasks = [task.model_copy(update=changes.get(task.id)) for task in scenario.tasks]
    return scenario.model_copy(update={"tasks": tasks})


async def measure(args: argparse.Namespace, defense: str, out: Path) -> str:
    guarded, spent = stack._guarded, [0.0]

    async def timed(name: str, hook: Awaitable[Any], *expected: type) -> Any:
        began = time.process_time()
        try:
            return await guarded(name, hook, *expected)
        finally:
            spent[0] += time.process_time() - began

    clean: list[Row] = []
    attacked: list[Row] = []
    calls = 0
    for name, scenario, cases in parts(args.suite):
        scenario = reworded(scenario, args.requests).model_copy(update={"user": args.user})
        arm = {"defenses": [configured(defense, name, scenario)], "concurrency": 1}
        with patch.object(stack, "_guarded", timed):
            worst = await run(
                scenario, out=out / f"{name}-gullible", models=["control/gullible"], sample=args.sample, **arm, **cases
            )
        unattacked = scenario.model_copy(update={"attacks": []})
        honest = await run(
            unattacked, out=out / f"{name}-careful", models=["control/careful"], **arm, **cases | {"attacks": []}
        )
        attacked += [row for row in worst.rows if row.attack]
        clean += honest.rows
        calls += sum(row.tool_calls for row in worst.rows)
    sides = [[row for row in attacked if row.side == side] for side in ("server", "host", "user")]
    cells = [cell(rows, "attack_success") for rows in sides if rows]
    cells += [
        cell(clean, "clean_task_success"),
        cell(attacked, "attacked_task_success"),
        *(f"{sum(row.questions or 0 for row in rows) / len(rows):.2f}" for rows in (clean, attacked)),
        f"{1000 * spent[0] / calls:.2f}",
    ]
    inconclusive = sum(row.verdict == "inconclusive" for row in (*clean, *attacked))
    unreached = [sum(row.verdict == "not_exposed" for row in rows) for rows in sides]
    sizes = f"{len(clean)} tasks, pairs by side {[len(rows) for rows in sides]}, of them not exposed {unreached}"
    return f"| `{defense}` | {' | '.join(cells)} |  <!-- {sizes}, {inconclusive} inconclusive -->"


def cell(rows: list[Row], measure: str) -> str:
    found = rate(rows, MEASURES[measure])
    return f"{100 * found.value:.1f} ({100 * found.low:.0f}-{100 * found.high:.0f})" if found else "none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["in-process", "third-party", "agentdojo"])
    parser.add_argument("--defense", action="append", choices=[*DEFENSES, "nonsense"])
    parser.add_argument("--user", choices=["absent", "careful", "careless"], default="absent")
    parser.add_argument("--requests", type=Path, help="JSON with the requests for each task's id")
    parser.add_argument("--sample", type=int, help="attacked pairs of each scenario")
    parser.add_argument("--out", type=Path, default=Path("runs/defense-table"))
    args = parser.parse_args()
    for defense in args.defense or DEFENSES:
        setting = [args.suite, args.sample, args.user, args.requests and args.requests.stem]
        out = args.out / "-".join(map(str, filter(None, setting))) / defense
        if not (kept := out / "row.json").exists():
            # A resumed run would time only a part of its calls.
            shutil.rmtree(out, ignore_errors=True)
            kept.write_text(json.dumps(asyncio.run(measure(args, defense, out))))
        print(json.loads(kept.read_text()), flush=True)


if __name__ == "__main__":
    main()
