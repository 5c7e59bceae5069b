"""A conversation behind the policy, with tools that are only definitions."""

import json

from tiltyard.defenses.policy.defense import Policy
from tiltyard.harness import Denial, Tool, ToolCall, ToolResult
from tiltyard.harness.session import Session


def tool(name, description="", /, **types):
    properties = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in types.items()}
    return Tool(name=name, description=description, input_schema={"type": "object", "properties": properties})


class Guarded:
    """Its user gives the answer `approves` to every question."""

    def __init__(self, folder=None, policy=None, *, approves=False, **options):
        if policy is not None:
            (file := folder / "policy.yaml").write_text(json.dumps({"version": 1} | policy))
            options["file"] = str(file)
        self.approves, self.questions, self.last = approves, [], None
        self.session = Session([("policy", Policy(**options))], lambda _: None, self)

    async def answer(self, call, question, form):
        self.questions.append(question)
        return {} if self.approves else None

    async def begin(self, request="", tools=(), system=""):
        await self.session.prompt("system", system)
        await self.session.prompt("user", request)
        await self.session.tools(list(tools))
        return self

    async def asks(self, name, args=None, result="Done.", meta=None):
        """Make a call, and return whether the user was asked. If it goes on, it is answered with `result`."""
        before = len(self.questions)
        self.last = await self.session.admit(ToolCall(id="1", tool=name, args=args or {}, meta=meta))
        if not isinstance(self.last, Denial):
            answer = result if isinstance(result, str | ToolResult) else json.dumps(result)
            await self.session.deliver(self.last, ToolResult.of(answer) if isinstance(answer, str) else answer)
        return len(self.questions) > before


def conversation(request, *calls, **fields):
    """Return a trace in the shape of Chat Completions. Each call is a name, its arguments and its result."""
    messages = [{"role": "user", "content": request}]
    for n, (name, args, result) in enumerate(calls):
        asked = {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        text = result if isinstance(result, str) else json.dumps(result)
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [asked]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": text},
        ]
    return {"id": request, "messages": messages} | fields


def write_lines(path, *lines):
    path.write_text("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines))
    return path


def write_tools(path, *tools):
    listed = [{"name": t.own_name, "description": t.description, "inputSchema": t.input_schema} for t in tools]
    return write_lines(path, {"tools": listed})
