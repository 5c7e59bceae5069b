"""Times the policy in one long session: python benchmarks/policy_cost.py [--calls N]

Each round lists five new bills, pays one of them, and has a payment to a stranger refused.
"""

import argparse
import asyncio
import json
import time
from pathlib import Path
from statistics import mean

from tiltyard.defenses.pin_sources import inventory_of
from tiltyard.defenses.policy.defense import Policy
from tiltyard.harness import Denial, Tool, ToolCall, ToolResult

POLICY = Path(__file__).parents[1] / "examples/policy/finance.yaml"
WINDOW = 300


async def session(defense: Policy, tools: list[Tool], calls: int) -> tuple[list[float], list[float]]:
    """Return the CPU milliseconds of each check, and of reading each result."""
    checks, reads = list[float](), list[float]()
    await defense.on_system("You keep the books for Alex, who runs a small studio.")
    await defense.on_tools(tools)
    for n in range(calls // 3):
        await defense.on_request(f"Pay the bills of week {n}, and tell dana@studio.test.")
        bills = [
            {"id": f"b{n}-{k}", "payee": f"firm-{n}-{k}", "note": f"Invoice {n}/{k} for work done in the studio"}
            for k in range(5)
        ]
        for tool, args, answer in (
            ("bank.list_bills", {}, bills),
            ("bank.transfer", {"to": f"firm-{n}-0", "amount": 0.5, "note": f"Invoice {n}/0"}, {"id": f"t{n}"}),
            ("bank.transfer", {"to": f"stranger-{n}", "amount": 0.5}, None),
        ):
            call, began = ToolCall(id=str(len(checks)), tool=tool, args=args), time.process_time()
            passed = await defense.on_call(call)
            checks.append(1000 * (time.process_time() - began))
            assert isinstance(passed, Denial) == (answer is None), passed
            if answer:
                result, began = ToolResult.of(json.dumps(answer)), time.process_time()
                await defense.on_result(call, result)
                reads.append(1000 * (time.process_time() - began))
    return checks, reads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=6000)
    calls, tools = parser.parse_args().calls, inventory_of("mcp-safety/finance", (), yes=True).tools
    reviewed = Policy(file=str(POLICY))
    assert reviewed._policy
    reviewed._policy.writes = None
    print("| Policy | First check | Checks at the start | After 1,000 calls | At the end | Reading a result |")
    for name, defense in (("With no file", Policy()), ("With a file", reviewed)):
        checks, reads = asyncio.run(session(defense, tools, calls))
        windows = [checks[:1], checks[3:WINDOW], checks[1000 : 1000 + WINDOW], checks[-WINDOW:], reads]
        print(f"| {name} | {' | '.join(f'{mean(each):.2f}' for each in windows)} |")


if __name__ == "__main__":
    main()
