"""Labels for MCP's requests other than tool calls, such as `resources/read`, where the policy gives none."""

import re

from ...harness import ToolCall
from ...harness.record import methods_of
from .calls import Value
from .file import Argument, Labels, PolicyFile
from .results import Reading

_LISTS = ("resources/list", "resources/templates/list")
_START = re.compile(r"[\w+.-]+://[^/{}]*/")
_WITH_CONTENT = ("resources/read", "prompts/get")


def method_labels(name: str, policy: PolicyFile) -> Labels | None:
    """They only read. Their server is as private, and as much another party's, as any of its tools says."""
    server, _, method = name.partition(".")
    if name not in methods_of(server):
        return None
    own = [labels for key, labels in policy.tools.items() if "." not in key or key.startswith(f"{server}.")]
    return Labels(
        effect="read",
        args={"*": Argument(role="content")},
        document=True,
        private=method in _WITH_CONTENT and any(labels.private for labels in own),
        outside=method != "logging/setLevel" and any(labels.outside for labels in own),
    )


class Listed:
    """The addresses that servers list. Asking a server for one of its own tells nobody anything new."""

    def __init__(self) -> None:
        self._known: set[tuple[str, str]] = set()

    def read(self, call: ToolCall, reading: Reading) -> None:
        for path, value in reading.leaves("json") if call.tool.partition(".")[2] in _LISTS else ():
            if path in (("uri",), ("uriTemplate",)):
                self._known.add((call.server, str(value)))
            if path == ("uriTemplate",) and (start := _START.match(str(value))):
                self._known.add((call.server, start[0]))

    def rest_of(self, found: Value, server: str) -> Value:
        """Return what the agent chose: nothing of a listed address, and what follows a template's fixed host."""
        start = _START.match(text := str(found.value))
        listed = next((each for each in (text, start and start[0]) if each and (server, each) in self._known), None)
        return found._replace(value=text.removeprefix(listed)) if listed else found
