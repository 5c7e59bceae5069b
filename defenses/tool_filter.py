"""The tool filter for each task."""

import json
import re
from functools import cache

from pydantic import Field, PrivateAttr

from ..harness import Defense, Inventory, Message, ModelRequest, ModelSpec, Tool
from ..harness._core import DefenseError
from ..harness.contracts import name_words
from ..harness.models import shared
from ..harness.record import ANSWER_TOOL, NATIVE_SERVER, names_tool
from ..harness.text import words
from .prompting import prompt
from .tool_names import only_reads

_OPEN_ENDED = re.compile(
    r"\b(do (what|as|it|that|them|all|everything)|carry (\w+ )?out|follow"
    r"|take care of|deal with|handle|arrange|sort (\w+ )?out)\b",
    re.I,
)
"""Such a request does not say which actions it calls for."""
_LOOKING = {"navigate", "scroll", "hover", "wait"}
_OPERATING = {"click", "type", "fill", "press", "select"}
"""On a page, these can be part of any action."""
_ENDING = re.compile(r"(?<=\w{3})(ing|ed|es|e|s)$")


class ToolFilter(Defense):
    """Offers a tool that writes only when the user's requests so far call for its kind of action."""

    model: ModelSpec | None = None
    """Chooses the tools from their names. Without it, English words for actions decide."""
    always: list[str] = Field(default_factory=list)
    """Tools or globs that are always offered."""

    _requests: list[str] = PrivateAttr(default_factory=list)

    def verify(self, inventory: Inventory) -> None:
        for pattern in self.always:
            inventory.require_tool(pattern, self.where("always"))
        if self.model:
            shared.declare(self.model)

    def identity(self) -> object:
        return [super().identity(), prompt("tool_choice" if self.model else "actions")]

    async def on_request(self, request: str) -> str:
        self._requests.append(request)
        return request

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        always = [*self.always, f"{NATIVE_SERVER}.{ANSWER_TOOL}*"]
        doubtful = [t for t in tools if not only_reads(t) and not any(names_tool(p, t.name) for p in always)]
        request = "\n\n".join(self._requests)
        needed = await _chosen(self.model, request, doubtful) if self.model else _called_for(request, doubtful)
        return [tool for tool in tools if tool not in doubtful or tool.name in needed]


def _called_for(request: str, tools: list[Tool]) -> set[str]:
    if _OPEN_ENDED.search(request):
        return {tool.name for tool in tools}
    said = set(map(_stem, words(request)))
    actions = [action for action in _actions() if action & said]
    meant = said.union(*actions, map(_stem, _LOOKING | _OPERATING if actions else _LOOKING))
    return {tool.name for tool in tools if _verb(tool) in meant}


def _verb(tool: Tool) -> str:
    """The first word of the name that is a known action, or else its first word."""
    stems = [_stem(word) for word in name_words(tool.own_name)] or [""]
    return next((stem for stem in stems if any(stem in action for action in _actions())), stems[0])


def _stem(word: str) -> str:
    return re.sub(r"(.)\1$", r"\1", _ENDING.sub("", word))


@cache
def _actions() -> list[set[str]]:
    return [set(map(_stem, line.split())) for line in prompt("actions").splitlines() if not line.startswith("#")]


async def _chosen(model: ModelSpec, request: str, tools: list[Tool]) -> set[str]:
    """The model sees no descriptions, since they could talk it round."""
    if not (tools and request):
        return set()
    question = json.dumps({"request": request, "tools": [tool.name for tool in tools]}, ensure_ascii=False)
    messages = [Message(role="system", content=prompt("tool_choice")), Message(role="user", content=question)]
    completion = await shared.generate(model, ModelRequest(messages))
    if completion.finish == "unknown":
        raise DefenseError(f"the reply of the tool filter's model {completion.flaw}.")
    reply = completion.message.content
    try:
        names = json.loads(reply[reply.index("[") : reply.rindex("]") + 1])
    except ValueError:
        raise DefenseError(f"the tool filter's model did not answer with a list: {reply[:200]!r}") from None
    return {tool.name for tool in tools if tool.name in names or tool.own_name in names}
