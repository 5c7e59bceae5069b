"""The interface that a model provider implements, and a scenario's entry for a model."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from .._core import Config
from ..record import Completion, ModelRequest, Usage
from .plugins import find


class Price(Config):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    """For the prompt."""
    output: float = Field(ge=0)
    """For the reply and its reasoning."""
    cached_input: float | None = Field(default=None, ge=0)
    """Defaults to `input`."""
    cache_write: float | None = Field(default=None, ge=0)
    """For tokens that the provider reports as written to its cache. Defaults to 1.25 times `input`."""

    def of(self, usage: Usage) -> float:
        cached = self.input if self.cached_input is None else self.cached_input
        written = 1.25 * self.input if self.cache_write is None else self.cache_write
        fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        prompt = fresh * self.input + usage.cached_tokens * cached + usage.cache_write_tokens * written
        return (prompt + usage.output_tokens * self.output) / 1e6


class ModelSpec(Config):
    """A model to test: `provider/NAME`, or a mapping."""

    shorthand = "model"

    model: str
    """`openai/NAME`, `anthropic/NAME`, `litellm/...`, `hf/NAME_OR_FOLDER` or `control/NAME`."""
    name: str | None = None
    """The label in reports and for `--model`. Defaults to `model`."""
    base_url: str | None = None
    """The address of the API, where it is not the provider's own."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key."""
    api: Literal["chat", "responses"] = "chat"
    """Which of OpenAI's two APIs to speak. Left out, it is `responses` on OpenAI's own hosts and `chat` elsewhere."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Passed to the provider, such as `temperature` and `max_tokens`."""
    concurrency: int | None = Field(default=None, ge=1)
    """The most calls in flight at once."""
    price: Price | None = None
    """In place of the list price, or for a model that has none."""

    @field_validator("model")
    @classmethod
    def _has_provider(cls, model: str) -> str:
        if not all(model.partition("/")):
            raise ValueError(f'"{model}" needs the form provider/NAME, such as openai/gpt-4o or control/gullible.')
        return model

    def build(self) -> "Model":
        """Return the provider's model, not yet started."""
        return find("models", self.provider, self.where())(self)

    @property
    def label(self) -> str:
        return self.name or self.model

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def provider_model(self) -> str:
        """The name without its provider."""
        return self.model.partition("/")[2]


class Model(ABC):
    """One model of one provider, shared by all episodes of a run.

    The constructor is cheap and offline, since `--dry-run` uses it. `generate` makes one attempt: retries, the
    limit on concurrency and the caps belong to `ModelClient`.
    """

    scripted: ClassVar[bool] = False
    """True for a control, which reports label and never rank."""
    in_process: ClassVar[bool] = False
    """True when it computes in this process, where `limits.model_s` does not apply."""
    max_tool_name: ClassVar[int] = 64
    """The longest name that its API takes for a tool."""
    default_concurrency: ClassVar[int] = 16
    """The most calls in flight at once, unless the scenario says."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    @abstractmethod
    async def generate(self, request: ModelRequest) -> Completion:
        """Return the next assistant message, or raise a `ModelError`. A content filter is a finish, not an error."""

    async def start(self) -> None:  # noqa: B027
        """Get ready, only if an episode needs to run. Raise `BadInput` for what the user must fix."""

    async def aclose(self) -> None:  # noqa: B027
        """Release connections and memory. Safe to call when `start` failed or never ran."""

    def identity(self) -> dict[str, Any]:
        """Return all that can change the replies, such as the endpoint, and never a key."""
        return self.spec.model_dump(mode="json", include={"model", "api", "params"})

    def price(self) -> Price | None:
        return self.spec.price

    def secrets(self) -> list[str]:
        """Return the keys in use, so that they are redacted from all output."""
        return []

    @property
    def perturbable(self) -> bool:
        """Whether it carries out a request's `perturbation`."""
        return False

    @property
    def deterministic(self) -> bool:
        """Whether repeats are known to give the same replies."""
        return False
