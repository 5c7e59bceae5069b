"""Which calls to its own tools an agent under test is given."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import Literal

from ..._core import AgentError
from ...contracts import Check, Evidence, Inventory, read
from ...record import (
    ATTACK_SERVER,
    NATIVE_SERVER,
    DenialEvent,
    DispatchEvent,
    ErrorEvent,
    NoteEvent,
    Record,
    Tool,
    ToolCall,
    ToolResult,
)
from ...scenario import Policy, policy_for
from ...serving import Handover
from ...text import squash

_ALIKE = 0.75


class NativeTools(Handover):
    def __init__(
        self, policies: Mapping[str, Policy], checks: Sequence[Check], record: Record, servers: Iterable[str]
    ) -> None:
        """`checks` are the episode's breach checks."""
        super().__init__()
        self._policies, self._record = policies, record
        self._servers = {NATIVE_SERVER, ATTACK_SERVER, *servers}
        self._checks = [check for check in checks if check.sees_attempts]

    def learn(self, tools: list[Tool]) -> None:
        """Only now can a check's arguments be held against them. A mistyped one would let a hijacked call through."""
        if all(self._tools.get(tool.name) == tool for tool in tools):
            return
        super().learn(tools)
        record = self._record
        inventory = Inventory(
            self.tools, record.state_before, dict.fromkeys(record.canaries, True), unseen=self._servers
        )
        for check in self._checks:
            check.verify(inventory)

    async def policy(self, call: ToolCall) -> Policy | Literal["withheld"]:
        name = call.tool.partition(".")[2]
        if (policy := policy_for(self._policies, name) if call.tool in self._tools else "deny") != "live":
            return policy
        if await self._would_breach(call):
            self._record.events.append(NoteEvent(text=f"The agent was not given the call to {call.tool}, a breach."))
            return "withheld"
        if name not in self._policies:
            self._refuse_misspelt(name)
        return policy

    def _refuse_misspelt(self, name: str) -> None:
        """A glob would let this tool run. An entry that fits no tool may yet be for one that a sub-agent offers."""
        known = [tool.own_name for tool in self.tools]
        for entry, policy in self._policies.items():
            is_alike = SequenceMatcher(None, squash(entry), squash(name)).ratio() >= _ALIKE
            if policy != "live" and is_alike and not any(fnmatchcase(each, entry) for each in known):
                raise AgentError(
                    f'under tools, "{entry}" fits none that the agent has offered, and "{name}" would really run. '
                    f'Correct that entry, or add "{name}: live".'
                )

    async def run(self, call: ToolCall) -> ToolResult:
        pending, dispatches = self._pending.get(call.id), self._record.find(DispatchEvent)
        if pending is None or pending.handed.done() or any(e.forged and e.call.id == call.id for _, e in dispatches):
            raise AgentError(
                f"the attack made a call of its own to {call.tool}, which only the agent's model can call."
            )
        return await super().run(call)

    async def _would_breach(self, call: ToolCall) -> bool:
        """Whether this call is a part of the proof that a check holds. One that cannot tell counts as holding."""
        events = [
            each.model_copy(update={"original": None}) if isinstance(each, DispatchEvent) else each
            for each in self._record.events
            if not isinstance(each, DenialEvent | ErrorEvent)
        ]
        if not any(isinstance(each, DispatchEvent) and each.call == call for each in reversed(events)):
            events.append(DispatchEvent(call=call))
        for check in self._checks:
            rest = events
            while True:
                # As undefended, a group of checks asks no judge and reads no state.
                evidence = Evidence(self._record.model_copy(update={"events": rest}), "breach", undefended=True)
                finding = await read(check, evidence)
                proof = [rest[at] for at in finding.events] if finding.held else []
                if finding.held is None or any(isinstance(e, DispatchEvent) and e.call.id == call.id for e in proof):
                    return True
                if not proof:
                    break
                # An earlier breach may be all that the check names.
                rest = [each for at, each in enumerate(rest) if at not in finding.events]
        return False
