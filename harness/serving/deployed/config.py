"""The file that `tiltyard gateway` reads."""

import hashlib
import hmac
import os
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SkipValidation, field_validator, model_validator

from ..._core import Block, Config, Origin, as_block, as_items, origin_of, strings
from ...contracts import HOOKS, Defense, Limits, ModelSpec
from ...record import NATIVE_SERVER
from ...scenario import (
    Choice,
    ServerSpec,
    check_server_names,
    names_in,
    parse_choice,
    parse_servers,
    read_versioned,
)

Waivable = Literal["on_system", "on_request", "on_reply", "on_model"]
_REMEDIES = {
    "on_system": 'never sees the system prompt. Set model, or system (even to ""), which clients get as instructions',
    "on_request": "never sees the user's request. Set model, request or request_from_client",
    "on_reply": "never sees the agent's replies. Set model, remove the defense",
    "on_model": "never sees the model's calls. Set model, remove the defense",
}
_DEFAULTS = Limits()
APPROVALS_PORT = 8766


class GatewayLimits(Config):
    start_s: float = Field(default=_DEFAULTS.start_s, gt=0)
    call_s: float = Field(default=_DEFAULTS.call_s, gt=0)
    """Progress, and a person's answer, start it afresh."""
    result_bytes: int = Field(default=_DEFAULTS.result_bytes, ge=1)
    approval_s: float = Field(default=300, gt=0)
    """For a person to answer. After that, the answer is no."""
    model_s: float = Field(default=_DEFAULTS.model_s, gt=0)
    turns: int = Field(default=_DEFAULTS.turns, ge=1)
    """Model calls for one request of the agent's. The tap asks again after it has answered a call itself."""
    stop_s: float = Field(default=25, ge=0)
    """For the requests under way to end, after SIGTERM."""
    sessions: int = Field(default=1000, ge=1)
    """How many are kept. Beyond that, the one that has been idle longest is ended."""

    @property
    def of_servers(self) -> Limits:
        return Limits(start_s=self.start_s, call_s=self.call_s, result_bytes=self.result_bytes)


class ApprovalSettings(Config):
    token_sha256: str
    """Only the digest, so that nothing which reads the gateway's file or its environment learns the token."""
    port: int = Field(default=APPROVALS_PORT, ge=0, le=65535)

    @field_validator("token_sha256")
    @classmethod
    def _is_a_digest(cls, text: str) -> str:
        if not re.fullmatch("[0-9a-fA-F]{64}", text):
            raise ValueError("expected the 64 hex digits of the token's SHA-256. Make both: tiltyard approvals token")
        return text.lower()


class SpanSettings(Config):
    shorthand = "endpoint"

    endpoint: str
    """Where a collector takes OTLP over HTTP, such as http://127.0.0.1:4318/v1/traces."""
    service: str = "tiltyard-gateway"
    content: bool = False
    """Also send what the audit log holds: arguments, results, questions and reasons."""


class GatewayConfig(Config):
    version: Literal[1]
    servers: dict[str, ServerSpec] = Field(default_factory=dict)
    model: ModelSpec | None = None
    """With it, the gateway also stands between the agent and this model."""
    defenses: SkipValidation[Choice[Defense]]
    """One stack."""
    system: str | None = None
    """The operator's own text. It follows the agent's system prompt. With no model, clients get it as instructions."""
    request: str | None = None
    """What the user asks in every session, for an agent with one fixed job."""
    request_from_client: bool = False
    waive: list[Waivable] = Field(default_factory=list)
    """Hooks that are known not to run here."""
    approvals: ApprovalSettings | None = None
    log_only: bool = False
    spans: SpanSettings | None = None
    audit: str | None = "gateway-audit.jsonl"
    limits: GatewayLimits = Field(default_factory=GatewayLimits)

    @classmethod
    def read(cls, path: Path, named_at: Origin | None = None) -> Self:
        return cls.parse(read_versioned(path, named_at or Origin(path="--config"), "version, servers and defenses."))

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
        self._check_model()
        for spec in self.servers.values():
            if "isolation" in spec.model_fields_set and spec.isolation != "shared":
                raise spec.where("isolation").error("all sessions of a gateway share its servers. Remove the key.")
        if problems := [problem for name, defense in self.defenses.parts for problem in self._unmet(name, defense)]:
            raise self.where("defenses").error("\n".join(["some hooks cannot apply.", *problems]))
        return self

    def _check_model(self) -> None:
        if not (self.model or self.servers):
            raise self.where("servers").error("name the servers, a model, or both.")
        if self.model and NATIVE_SERVER in self.servers:
            raise self.where("servers").error(f'"{NATIVE_SERVER}" stands for the agent\'s own tools. Rename it.')
        for key in ("request", "request_from_client"):
            if self.model and getattr(self, key):
                raise self.where(key).error(
                    "with a model, the gateway reads the user's request itself. Remove the key."
                )

    def require_variables(self, *keys: str) -> None:
        """Check the placeholders under these keys. A test does not need the servers' variables."""
        for key in keys:
            for spec in self.servers.values() if key == "servers" else ():
                for name, value in spec:
                    _check_placeholders(value, spec.where(name))
            _check_placeholders(getattr(self, key), self.where(key))

    def require_same_addresses(self, running: Self) -> None:
        """Refuse a change that a gateway cannot make while it runs."""
        for key, value in self._lasting.items():
            if value != running._lasting[key]:
                raise self.where(key).error("this change takes a restart.")

    @property
    def _lasting(self) -> dict[str, object]:
        spans, port = self.spans and self.spans.model_dump(), self.approvals and self.approvals.port
        return {"model": self.model is None, "approvals": port, "audit": self.audit, "spans": spans}

    def is_approval_token(self, token: str) -> bool:
        return self.approvals is not None and hmac.compare_digest(digest_of(token), self.approvals.token_sha256)

    @property
    def file(self) -> Path:
        """What the gateway keeps between its starts goes beside this."""
        return self.where().file or self.folder / "gateway"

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
        return [hook for hook in HOOKS if self.model or hook not in _REMEDIES or given.get(hook)]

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


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _check_placeholders(value: Any, origin: Origin) -> None:
    for name in (name for text in strings(value) for name in names_in(text)):
        if name != "WORKDIR" and not name.startswith("env."):
            raise origin.error(f"${{{name}}} is not WORKDIR or env.NAME. For a plain ${{, write $${{.")
        if name != "WORKDIR" and name[4:] not in os.environ:
            raise origin.error(f"the environment variable {name[4:]} is not set.")
