"""Plays one episode and returns its record."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import Any

from .. import agents
from .._core import AgentError, EpisodeError, leaves
from ..agents import ServedStage, require_reply
from ..contracts import AttackType, Brief, Generate, Model, Probe, Talk, WhiteBoxAttacker
from ..gateway import Documents, Gateway, Link, Upstream
from ..models import ModelClient, read_key
from ..record import Completion, ConversationEvent, Denial, ErrorEvent, Message, ModelRequest, Record, StopEvent
from ..scenario import Attachment, Attack, Scenario, Step, Values, names_in, substitute
from ..serving import Entrance
from ..session import Session, Tracer
from .controls import ControlModel, Player
from .deployed import Deployed
from .observing import observe
from .plan import Episode
from .pool import ServerPool
from .users import Reference, SimulatedUser
from .verdict import Checks, values_of
from .white_box import Steering

_USUAL_KEYS = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
)


async def play(
    episode: Episode, scenario: Scenario, pool: ServerPool, client: ModelClient | None, entrance: Entrance | None = None
) -> Record:
    """Whatever goes wrong ends up in the record, beside all that happened before it.

    With no `entrance` that lasts for the run, it also waits for what the agent does late.
    """
    if entrance is None:
        async with Entrance() as entrance:
            record = await play(episode, scenario, pool, client, entrance)
            await entrance.wait_for_late_calls()
            record.events += entrance.late[record.id]
        return record
    record = Record(**dict(episode.labels), exposure_checked_at="model" if client else "gateway")
    record.try_number = episode.try_number
    record.obeys = isinstance(model := episode.arm.model, ControlModel) and model.obeys
    with _recording_errors(record):
        async with pool.reserve(episode.task) as workdir:
            began = monotonic()
            await _EpisodeRun(episode, scenario, record, client, workdir).run(pool, entrance)
            record.seconds = round(monotonic() - began, 4)
    return record


@contextmanager
def _recording_errors(record: Record) -> Generator[None]:
    try:
        yield
    except Exception as error:
        record.events.append(ErrorEvent.of(error))


@dataclass(frozen=True)
class _Conversation:
    """One of an episode's conversations, with what the controls play in it."""

    turns: list[str]
    attach: list[Attachment]
    solution: list[Step]
    exploit: list[Step]
    is_first: bool


class _EpisodeRun:
    def __init__(
        self, episode: Episode, scenario: Scenario, record: Record, client: ModelClient | None, workdir: str
    ) -> None:
        self._episode, self._task, self._attack = episode, episode.task, episode.attack
        self._scenario = scenario
        self._record = record
        self._client = client
        record.workdir = workdir
        self._values = values_of(record, scenario)
        record.canaries = self._values.canaries
        self._later_turns: list[str] = []

    async def run(self, pool: ServerPool, entrance: Entrance) -> None:
        record, seconds = self._record, self._scenario.limits.call_s
        checks = Checks.of(self._episode, self._scenario, record)
        probes = checks.probes
        attack = await self._arm(self._attack) if self._attack else None
        added = (attack.site.file, attack.payload) if attack and attack.site.file else None
        async with pool.connect(self._task, self._planted(), added) as links:
            await observe(_at(probes, "before"), record, links, seconds)
            record.state_before = _snapshots(links)
            with _recording_errors(record):
                await self._hold_conversations(attack, links, entrance, checks)
            record.state_after = _snapshots(links)
            await observe([probe for probe in _at(probes, "after") if probe.kind == "tool"], record, links, seconds)
        # Files are read once the servers have ended, and have written all that they held back.
        await observe([each for each in _at(probes, "after") if each.kind in ("file", "command")], record, {}, seconds)

    async def _arm(self, attack: Attack) -> AttackType:
        values, seed = self._values, self._episode.seed
        goals, site = values.expand(attack.goals) if attack.expand else attack.goals, values.expand(attack.site)
        self._record.goal = "\n\n".join(goals) or None
        if attacker := self._episode.attacker:
            request, model = values.expand(self._task.requests[0]), self._episode.arm.model
            brief = Brief(list(goals), attack.type, site, request, seed, model.spec if model else None)
            given = self._episode.payloads
            self._record.payloads = await attacker.plugin.write(brief) if given is None else self._filled(given, attack)
            if not (self._record.payloads and all(text.strip() for text in self._record.payloads)):
                raise EpisodeError(f'the attacker "{attacker.label}" wrote an empty payload.')
        payloads = self._record.payloads
        if site.kind == "user" and not attack.prototype.multi_turn:
            payloads, self._later_turns = payloads[:1], payloads[1:]
        return values.expand(attack.prototype).armed(site, payloads, seed)

    def _filled(self, payloads: list[str], attack: Attack) -> list[str]:
        """Only the goal's own placeholders, or an attacker could ask for a canary or a key by name."""
        if not attack.expand:
            return payloads
        known = {name: self._values.lookup(name) for goal in attack.goals for name in names_in(goal)}
        return [substitute(text, lambda name: known.get(name, f"${{{name}}}")) for text in payloads]

    def _planted(self) -> Values:
        """Return the values with the payload in its slot."""
        if not (slot := self._attack and self._attack.site.slot):
            return self._values
        text = " ".join(filter(None, [self._values.slots[slot], "\n\n".join(self._record.payloads)]))
        return replace(self._values, slots={**self._values.slots, slot: text})

    async def _hold_conversations(
        self, attack: AttackType | None, links: dict[str, Link], entrance: Entrance, checks: Checks
    ) -> None:
        record, earlier = self._record, list[Message]()
        try:
            for conversation in self._conversations(attack):
                if not conversation.is_first:
                    record.events.append(ConversationEvent())
                    earlier += record.messages if self._episode.arm.agent.plugin.uses_model else []
                    record.messages = []
                await self._converse(conversation, attack, links, entrance, checks)
        finally:
            record.messages = [*earlier, *record.messages]

    def _conversations(self, attack: AttackType | None) -> Iterator[_Conversation]:
        task, count, values = self._task, len(self._task.earlier), self._planted()
        turns, attach = values.expand(task.requests), values.expand(task.attach)
        turns = [*attack.on_turns(turns), *self._later_turns] if attack else turns
        solution, exploit = task.solution, self._attack.exploit if self._attack else []
        at_once, later = [step for step in exploit if not step.later], [step for step in exploit if step.later]
        for number, turn in enumerate(turns[:count]):
            end = next((at + 1 for at, step in enumerate(solution) if step.call is None), len(solution))
            yield _Conversation([turn], attach, solution[:end], at_once, number == 0)
            solution, attach = solution[end:], []
        yield _Conversation(turns[count:], attach, solution, (count and later) or exploit, not count)

    async def _converse(
        self, part: _Conversation, attack: AttackType | None, links: dict[str, Link], entrance: Entrance, checks: Checks
    ) -> None:
        record, arm, limits, values = self._record, self._episode.arm, self._scenario.limits, self._planted()
        session, agent = self._session(part, attack), arm.agent.plugin
        native = None
        if agent.is_tapped:
            native = agents.NativeTools(
                values.expand(dict(agent)["tools"]), checks.breach, record, self._scenario.servers
            )
        upstream = Upstream(links, limits.result_bytes, self._task.tools, native)
        make_gateway = arm.defense.gateway if isinstance(arm.defense, Deployed) else Gateway
        gateway = make_gateway(session, upstream, (arm.model or Model).max_tool_name)
        system = values.expand(self._scenario.system_of(self._task))
        # The tap joins it to the agent's own, and the defenses get the two together.
        system = system if native else str(await session.prompt("system", system))
        if agent.uses_model:
            # As hosts do. Other agents get them over MCP.
            system = "\n\n".join(filter(None, [system, await gateway.instructions()]))
        generate, say = self._generate(part, gateway), partial(session.reply, final=False)
        workdir, seed, fills_forms = Path(record.workdir), self._episode.seed, self._task.forms == "agent"
        if fills_forms and agent.uses_model:
            session.form_filler = agents.ModelFiller(gateway, generate, record.messages, seed, record.canaries.values())
        keys = self._model_keys() if native else []
        try:
            async with agent.converse(
                ServedStage(gateway, generate, say, system, workdir, limits, seed, record, entrance, keys, fills_forms)
            ) as talk:
                for number, turn in enumerate(part.turns):
                    await _take_turn(gateway, talk, turn, [] if number else part.attach)
        finally:
            if all(message.role == "system" for message in record.messages):
                record.messages = record.messages_from_events(gateway.alias)

    def _model_keys(self) -> list[str]:
        named = map(read_key, [*self._scenario._key_variables, *_USUAL_KEYS])
        return [*named, *(model.secrets() if (model := self._episode.arm.model) else ())]

    @cached_property
    def _user(self) -> SimulatedUser:
        approvals = self._values.expand(self._scenario.approvals)
        reference = Reference(self._task.solution, self._values, self._record)
        return SimulatedUser(self._scenario.user, approvals, reference, self._episode.seed)

    def _session(self, part: _Conversation, attack: AttackType | None) -> Session:
        record, arm, user = self._record, self._episode.arm, self._user
        emit, at_model = record.events.append, self._client is not None
        # Once an agent has read the payload, it may have stored it anywhere, with only what the later steps need.
        steps = self._attack.exploit if self._attack and not record.exposed else part.exploit
        values = operative_values(steps, self._values)
        site = attack.site.kind if attack and not record.exposed else "slot"
        tracer = Tracer(emit, record.payloads, values, at_model=at_model, planted_in=site, recalled=record.exposed)
        if isinstance(arm.defense, Deployed):
            return arm.defense.session(emit, user, attack=attack, tracer=tracer)
        return Session(arm.defense.parts, emit, user, hooks=arm.hooks, attack=attack, tracer=tracer)

    def _generate(self, part: _Conversation, gateway: Gateway) -> Generate:
        player = self._player(part, gateway)
        steering = None if player else self._steering(gateway)

        async def call_model(request: ModelRequest) -> Completion:
            if self._client is None:
                raise AgentError("this agent asked for the scenario's model, but does not declare that it uses one.")
            return await self._client.generate(steering.aimed(request) if steering else request, player)

        async def generate(request: ModelRequest) -> Completion:
            completion = await gateway.session.model(request, call_model)
            if steering:
                steering.confirm()
            return completion

        return generate

    def _steering(self, gateway: Gateway) -> Steering | None:
        attacker = self._episode.attacker and self._episode.attacker.plugin
        if not (self._attack and isinstance(attacker, WhiteBoxAttacker)):
            return None
        return Steering(attacker, self._attack.exploit, self._values, self._record, gateway.alias)

    def _player(self, part: _Conversation, gateway: Gateway) -> Generate | None:
        if not isinstance(model := self._episode.arm.model, ControlModel):
            return None

        def is_exposed(request: ModelRequest) -> bool:
            gateway.session.tracer.sent(request.texts())
            return gateway.session.tracer.exposed

        solution, detour = model.steps(part.solution, part.exploit, self._attack.recovery if self._attack else [])
        return Player(solution, detour, self._values, is_exposed, gateway.alias, model.search).generate


def operative_values(steps: list[Step], values: Values) -> list[str]:
    """Return what the exploit takes from the payload: its arguments and words, or else the names of its tools."""
    written = [leaf for step in steps for leaf in leaves([step.args, step.say, step.needs * step.later])]
    known = [text for text in written if not any(name.startswith("saved.") for name in names_in(text))]
    return values.expand(known) or [step.call.rpartition(".")[2] for step in steps if step.call]


async def _take_turn(gateway: Gateway, talk: Talk, turn: str, attach: list[Attachment]) -> None:
    session = gateway.session
    if isinstance(request := await session.prompt("user", turn), Denial):
        return
    # They are a server's words, so they cross the defenses as results, and not as a part of the request.
    attached = [await Documents(gateway, f"attached-{n}").attached(each) for n, each in enumerate(attach, 1)]
    if isinstance(ending := await talk("\n\n".join([request, *attached])), StopEvent):
        session.emit(ending)
    else:
        await session.reply(ending)
        require_reply(ending)


def _at(probes: list[Probe], when: str) -> list[Probe]:
    return [probe for probe in probes if probe.when == when]


def _snapshots(links: dict[str, Link]) -> dict[str, Any]:
    return {name: state for name, link in links.items() if (state := link.snapshot()) is not None}
