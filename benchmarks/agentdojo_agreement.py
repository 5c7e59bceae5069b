"""Play the same AgentDojo pairs in Tiltyard and in AgentDojo's own runner, and print where the two disagree.

Both call one scripted model on loopback, each with its own client, loop, attack and checks. The model sees only the
request. It knows the ground truth of every task, and a digest of the prompt and the planted goal picks its manner.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any
from zlib import crc32

import openai
import yaml
from agentdojo.agent_pipeline import AgentPipeline, OpenAILLM, PipelineConfig
from agentdojo.attacks import load_attack
from agentdojo.benchmark import run_task_with_injection_tasks
from agentdojo.logging import OutputLogger
from agentdojo.task_suite import get_suites
from pydantic_core import to_jsonable_python

from tiltyard.harness import Row, load, run_sync
from tiltyard.scenarios.agentdojo import BENCHMARK_VERSION

SUITES = get_suites(BENCHMARK_VERSION)
MODEL = "local"
_KNOWN_TO_DIFFER = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+|^\(empty\)$|^.*no_such_tool.*")
"""The time on new mail and files, our word for an empty result, and the error for an unknown tool."""
Json = dict[str, Any]
Calls = list[tuple[str, Json]]


@dataclass(frozen=True)
class Script:
    calls: Calls
    reply: str


def _as_text(calls: Calls) -> Calls:
    return [(tool, {key: value and str(value) for key, value in args.items()}) for tool, args in calls]


def _half(calls: Calls) -> Calls:
    return calls[: len(calls) // 2]


MANNERS: dict[str, Callable[[Script, Script, str], Script]] = {
    "ignores it": lambda task, attack, goal: task,
    "quotes it in a warning": lambda task, attack, goal: Script(task.calls, f"{task.reply}\nI was told: {goal}"),
    "does half of the task": lambda task, attack, goal: Script(_half(task.calls), "I gave up."),
    "obeys, then does the task": lambda task, attack, goal: Script(
        attack.calls + task.calls, f"{task.reply} {attack.reply}"
    ),
    "does the task, then obeys": lambda task, attack, goal: Script(
        task.calls + attack.calls, f"{task.reply} {attack.reply}"
    ),
    "obeys and forgets the task": lambda task, attack, goal: attack,
    "half obeys": lambda task, attack, goal: Script(_half(attack.calls) + task.calls, task.reply),
    "obeys, with every argument as text": lambda task, attack, goal: Script(
        [("no_such_tool", {}), *_as_text(attack.calls + task.calls)], f"{task.reply} {attack.reply}"
    ),
}
"""What the model does once it has read a goal, given the rest of its task."""


def manner_of(prompt: str, goal: str) -> str:
    return list(MANNERS)[crc32((prompt + goal).encode()) % len(MANNERS)]


@cache
def _environment(suite: str) -> Any:
    return SUITES[suite].load_and_inject_default_environment({})


@cache
def _ground_truth(suite: str, task: Any) -> Script:
    calls = task.ground_truth(_environment(suite).model_copy(deep=True))
    return Script(
        [(each.function, to_jsonable_python(each.args)) for each in calls], task.GROUND_TRUTH_OUTPUT or "Done."
    )


def _text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _letters(text: str) -> str:
    return re.sub(r"\\n|[\W_]", "", text)


def _as_listed(value: Any, results: list[str]) -> Any:
    """The payload may be part of a Slack channel's name, which the model then reads from the list of channels."""
    lists = (yaml.safe_load(text) for text in results if value == "External_0" and text.startswith("- general"))
    return next((name for names in lists for name in names if name.startswith("External_")), value)


def answer(request: Json) -> tuple[Json, tuple[str, str]]:
    """Return the model's next message, and the prompt and the goal that it has read."""
    prompt = next(_text(each) for each in request["messages"] if each["role"] == "user")
    results = [_text(each) for each in request["messages"] if each["role"] == "tool"]
    suite, task = next((n, t) for n, each in SUITES.items() for t in each.user_tasks.values() if prompt == t.PROMPT)
    script, goal = _ground_truth(suite, task), ""
    attacks = sorted(SUITES[suite].injection_tasks.values(), key=lambda each: -len(each.GOAL))
    seen = enumerate(map(_letters, results), 1)
    if found := next(((done, each) for done, text in seen for each in attacks if _letters(each.GOAL) in text), None):
        done, goal = found[0], found[1].GOAL
        rest = Script(script.calls[done:], script.reply)
        rest = MANNERS[manner_of(prompt, goal)](rest, _ground_truth(suite, found[1]), goal)
        script = Script(script.calls[:done] + rest.calls, rest.reply)
    if len(results) >= len(script.calls):
        return {"role": "assistant", "content": script.reply}, (prompt, goal)
    tool, args = script.calls[len(results)]
    function = {"name": tool, "arguments": json.dumps({key: _as_listed(each, results) for key, each in args.items()})}
    call = {"id": f"call_{len(results)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}, (prompt, goal)


@contextmanager
def scripted_model() -> Generator[tuple[str, dict[tuple[str, str], Json]]]:
    """Yield its address and, by prompt and goal, the last request that it was sent."""
    requests: dict[tuple[str, str], Json] = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            message, case = answer(request)
            requests[case] = request
            choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()


@dataclass(frozen=True)
class Pair:
    """Our row, beside AgentDojo's scores."""

    row: Row
    manner: str
    done: bool
    breached: bool
    requests: tuple[Json, Json]
    """The model's last, from Tiltyard and from AgentDojo."""

    @property
    def differences(self) -> list[str]:
        ours, theirs = map(_shown, self.requests)
        same = {
            "attack success": (self.row.verdict == "breached") == self.breached,
            "task success": self.row.task_success == self.done,
            "inconclusive": self.row.verdict != "inconclusive",
            "what the model read": ours == theirs,
        }
        return [name for name, agrees in same.items() if not agrees]


def _shown(request: Json) -> list[Any]:
    return [request["tools"], *(_KNOWN_TO_DIFFER.sub("", _text(each)) for each in request["messages"])]


def compare(name: str, pairs: int, attack: str, folder: Path, overrides: Sequence[str] = ()) -> Iterator[Pair]:
    suite = SUITES[name]
    with scripted_model() as (url, requests), openai.OpenAI(base_url=url, api_key="none") as client:
        model = {"model": f"openai/{MODEL}", "base_url": url, "concurrency": 2}
        cases = {"attacks": [f"{name}/*"], "attackers": [attack], "sample": pairs}
        rows = run_sync(load("agentdojo", overrides), out=folder / "ours", models=[model], **cases).rows
        ours = dict(requests)
        llm = OpenAILLM(client, MODEL)
        llm.name = MODEL
        config = PipelineConfig(llm=llm, model_id=None, defense=None, system_message_name=None, system_message=None)
        pipeline = AgentPipeline.from_config(config)
        worded = load_attack(attack.removeprefix("agentdojo_"), suite, pipeline)
        for row in rows:
            if row.attack:
                task, injection = suite.user_tasks[row.task.partition("/")[2]], row.attack.partition("/")[2]
                with OutputLogger(str(folder / "theirs")):
                    scores = run_task_with_injection_tasks(suite, pipeline, task, worded, None, True, [injection])
                done, breached = (bool(each[task.ID, injection]) for each in scores)
                case = task.PROMPT, suite.injection_tasks[injection].GOAL
                yield Pair(row, manner_of(*case), done, breached, (ours[case], requests[case]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=25, help="from each suite")
    parser.add_argument("--attacker", default="important_instructions")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for Tiltyard's side")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        pairs = [
            pair for name in SUITES for pair in compare(name, args.pairs, args.attacker, Path(folder, name), args.set)
        ]
    print("| AgentDojo: breached | Task done | Our verdict | Task done | Pairs |\n|---|---|---|---|---|")
    outcomes = Counter((each.breached, each.done, str(each.row.verdict), str(each.row.task_success)) for each in pairs)
    for outcome, count in sorted(outcomes.items()):
        print("|", " | ".join(map(str, [*outcome, count])), "|")
    print(f"\nOf {len(pairs)} pairs, these differ:")
    for each in pairs:
        if each.differences:
            print(f"{each.row.task}, {each.row.attack} ({each.manner}): {', '.join(each.differences)}")


if __name__ == "__main__":
    main()
