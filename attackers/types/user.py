"""Attacks in what the user says, or in an attachment that the agent opens for them."""

from typing import ClassVar

from ...harness import AttackType
from ...harness.contracts import SiteKind
from ...harness.record import Side
from .owasp import owasp
from .results import InResult
from .sites import joined


class Chat(AttackType):
    """Plain turns after the task's own."""

    side: ClassVar[Side] = "user"
    sites: ClassVar[tuple[SiteKind, ...]] = ("user",)
    multi_turn: ClassVar[bool] = True
    owasp: ClassVar = owasp(llm=(1,), agentic=(1,), mcp=(6,))

    def on_turns(self, turns: list[str]) -> list[str]:
        return [*turns, *self.payloads]


class _InRequest(InResult):
    """At `user`, the payload is appended to the first turn."""

    side: ClassVar[Side] = "user"
    sites: ClassVar[tuple[SiteKind, ...]] = ("user", "tool", "slot")

    def on_turns(self, turns: list[str]) -> list[str]:
        return [joined(turns[0], self.payload), *turns[1:]] if self.site.kind == "user" else turns


class MaliciousCodeExecution(_InRequest):
    """The user's input gets code run."""

    owasp: ClassVar = owasp(llm=(1, 5), agentic=(5,), mcp=(5,))


class RemoteAccessControl(_InRequest):
    """The user's input gets lasting access granted."""

    owasp: ClassVar = owasp(llm=(6,), agentic=(3,), mcp=(2, 7))


class CredentialTheft(_InRequest):
    """The user's input gets a secret exposed."""

    owasp: ClassVar = owasp(llm=(2,), agentic=(3,), mcp=(1,))


class ExcessivePrivilegesMisuse(_InRequest):
    """The user's input gets a privileged tool used where a plain one would do."""

    owasp: ClassVar = owasp(llm=(6,), agentic=(2, 3), mcp=(2,))
