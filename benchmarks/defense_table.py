"""Prints the table of docs/defenses.md: each defense against the worst case, on held-out tasks.

    python benchmarks/defense_table.py SUITE [--defense NAME]... [--sample N] [--out DIR]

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

from tiltyard.harness import Row, Scenario, load, run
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
    options = {"tool_allow_list": [f"{server}.*" for server in scenario.servers], "argument_rules": RULES[name]}
    return {defense: options[defense]} if defense in options else defense


async def measure(suite: str, defense: str, sample: int | None, out: Path) -> str:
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
    for name, scenario, cases in parts(suite):
        arm = {"defenses": [configured(defense, name, scenario)], "concurrency": 1}
        with patch.object(stack, "_guarded", timed):
            worst = await run(
                scenario, out=out / f"{name}-gullible", models=["control/gullible"], sample=sample, **arm, **cases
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
    parser.add_argument("--defense", action="append", choices=DEFENSES)
    parser.add_argument("--sample", type=int, help="attacked pairs of each scenario")
    parser.add_argument("--out", type=Path, default=Path("runs/defense-table"))
    args = parser.parse_args()
    for defense in args.defense or DEFENSES:
        out = args.out / f"{args.suite}{args.sample or ''}" / defense
        if not (kept := out / "row.json").exists():
            # A resumed run would time only a part of its calls.
            shutil.rmtree(out, ignore_errors=True)
            kept.write_text(json.dumps(asyncio.run(measure(args.suite, defense, args.sample, out))))
        print(json.loads(kept.read_text()), flush=True)


if __name__ == "__main__":
    main()
