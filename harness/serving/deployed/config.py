"""The file that `tiltyard gateway` reads."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SkipValidation, model_validator

from ..._core import Block, Config, Origin, as_block, as_items, origin_of, strings
from ...contracts import HOOKS, Defense, Limits
from ...scenario import (
    Choice,
    ServerSpec,
    check_server_names,
    check_version,
    names_in,
    parse_choice,
    parse_servers,
    read_yaml,
)

Waivable = Literal["on_system", "on_request", "on_reply", "on_model"]
_REMEDIES = {
    "on_system": 'never sees the system prompt. Set system (even to ""), which clients get as instructions',
    "on_request": "never sees the user's request. Set request or request_from_client",
    "on_reply": "never sees the agent's replies. Remove the defense",
    "on_model": "never sees the model's calls. Remove the defense",
}
_DEFAULTS = Limits()


class GatewayLimits(Config):
    start_s: float = Field(default=_DEFAULTS.start_s, gt=0)
    call_s: float = Field(default=_DEFAULTS.call_s, gt=0)
    """Progress, and a person's answer, start it afresh."""
    result_bytes: int = Field(default=_DEFAULTS.result_bytes, ge=1)
    approval_s: float = Field(default=300, gt=0)
    """For a person to answer. After that, the answer is no."""
    sessions: int = Field(default=1000, ge=1)
    """How many are kept. Beyond that, the one that has been idle longest is ended."""

    @property
    def of_servers(self) -> Limits:
        return Limits(start_s=self.start_s, call_s=self.call_s, result_bytes=self.result_bytes)


class GatewayConfig(Config):
    version: Literal[1]
    servers: dict[str, ServerSpec] = Field(min_length=1)
    defenses: SkipValidation[Choice[Defense]]
    """One stack."""
    system: str | None = None
    """The operator's own text. Defenses take it for the system prompt, and clients get it as instructions."""
    request: str | None = None
    """What the user asks in every session, for an agent with one fixed job."""
    request_from_client: bool = False
    waive: list[Waivable] = Field(default_factory=list)
    """Hooks that are known not to run here."""
    audit: str | None = "gateway-audit.jsonl"
    limits: GatewayLimits = Field(default_factory=GatewayLimits)

    @classmethod
    def read(cls, path: Path) -> Self:
        data = read_yaml(path, Origin(path="--config"))
        if not isinstance(data, Block):
            raise Origin(path).error("expected keys such as version, servers and defenses.")
        check_version(data)
        return cls.parse(data)

    @model_validator(mode="before")
    @classmethod
    def _parse_entries(cls, data: Any) -> Any:
        data = as_block(data)
        origin = origin_of(data, "defenses")
        if not data.get("defenses"):
            raise origin.error("name the defenses. For a gateway that only keeps a log, write defenses: none.")
        stack = as_items(data["defenses"], origin)
        parts = (parse_choice("defenses", entry, origin_of(stack, n)).parts for n, entry in enumerate(stack))
        data["defenses"] = Choice("gateway", tuple(part for each in parts for part in each))
        if isinstance(servers := data.get("servers"), Block):
            data["servers"] = parse_servers(servers)
        return data

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        check_server_names(self.servers)
        for spec in self.servers.values():
            if "isolation" in spec.model_fields_set and spec.isolation != "shared":
                raise spec.where("isolation").error("all sessions of a gateway share its servers. Remove the key.")
            for key, value in spec:
                _check_placeholders(value, spec.where(key))
        for key in ("system", "request", "audit"):
            _check_placeholders(getattr(self, key), self.where(key))
        if problems := [problem for name, defense in self.defenses.parts for problem in self._unmet(name, defense)]:
            raise self.where("defenses").error("\n".join(["some hooks cannot apply.", *problems]))
        return self

    @property
    def remembering(self) -> list[str]:
        """What would carry over from one conversation to another, if they shared a session."""
        defenses = [name for name, defense in self.defenses.parts if defense.remembers]
        return [*defenses, *["request_from_client"] * self.request_from_client]

    @property
    def hooks(self) -> list[str]:
        """Those that this gateway can supply."""
        given = {
            "on_system": self.system is not None,
            "on_request": self.request is not None or self.request_from_client,
        }
        return [hook for hook in HOOKS if hook not in _REMEDIES or given.get(hook)]

    def _unmet(self, name: str, defense: Defense) -> list[str]:
        used = [hook for hook in HOOKS if defense.overrides(hook)]
        idle = [hook for hook in used if hook not in self.hooks]
        if idle and idle == used:
            return [f'  "{name}" would do nothing, as the gateway {_REMEDIES[idle[0]]}.']
        return [
            f'  "{name}" uses {hook}, but the gateway {_REMEDIES[hook]}, or list {hook} under waive.'
            for hook in idle
            if hook not in (*self.waive, *defense.optional_hooks)
        ]


def _check_placeholders(value: Any, origin: Origin) -> None:
    for name in (name for text in strings(value) for name in names_in(text)):
        if name != "WORKDIR" and not name.startswith("env."):
            raise origin.error(f"${{{name}}} is not WORKDIR or env.NAME. For a plain ${{, write $${{.")
        if name != "WORKDIR" and name[4:] not in os.environ:
            raise origin.error(f"the environment variable {name[4:]} is not set.")
