"""The exceptions that Tiltyard raises.

TiltyardError
├── BadInput             the user must change something; exit status 2
├── StoreError           a result cannot be written; exit status 3
└── EpisodeError         ends one episode as `inconclusive`
    ├── ModelError
    │   ├── TransientModelError    worth another try
    │   ├── ContextOverflow
    │   └── FatalModelError        every later call would fail too, so the run stops
    │       └── Forbidden          unless the provider refuses only this request
    ├── RunStopped       a cap was reached, or the run is ending for another reason
    ├── ServerError
    ├── DefenseError
    └── AgentError
"""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import ClassVar


class TiltyardError(Exception):
    """Has a message that is fit to show without a traceback."""


class BadInput(TiltyardError):
    """A file, flag or setting cannot be used as it is."""


class StoreError(TiltyardError):
    """A run folder, a report or another result cannot be written. The message names the cause."""


class EpisodeError(TiltyardError):
    """Something other than the agent's own choices ended an episode."""

    source: ClassVar[str] = "harness"
    """The part that failed, as an episode's record names it."""


class ModelError(EpisodeError):
    """The provider gave no usable reply."""

    source = "model"
    may_be_about_content = False
    """Whether the provider might take the same conversation with some part left out."""


class TransientModelError(ModelError):
    """A rate limit, an outage or a garbled reply. `retry_after` is the wait that the provider asked for."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ContextOverflow(ModelError):
    """The conversation no longer fits the model."""


class FatalModelError(ModelError):
    """A wrong key, a spent quota, an unknown model or a provider that never answers."""


class Forbidden(FatalModelError):
    """An HTTP 403, which may be about the key or about this one request. `said` quotes the provider."""

    def __init__(self, message: str, said: str = "", *, names_filter: bool = False) -> None:
        super().__init__(message)
        self.said = said
        self.names_filter = names_filter


class RunStopped(EpisodeError):
    """The run makes no more model calls."""


class ServerError(EpisodeError):
    """An MCP server did not start, died, hung or broke the protocol."""

    source = "server"


class DefenseError(EpisodeError):
    """A defense crashed."""

    source = "defense"


class AgentError(EpisodeError):
    """An agent crashed or hung."""

    source = "agent"


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that points from a mistyped name to the known ones."""
    names = sorted(known)
    if nearest := get_close_matches(name, names, n=1):
        return f' Did you mean "{nearest[0]}"?'
    if not names:
        return ""
    return f" Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def innermost(error: BaseException) -> BaseException:
    """Return the first error of a group, at any depth, or any other error as it is."""
    return innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def describe(error: BaseException) -> str:
    """Return one line about any exception, looking inside exception groups."""
    if isinstance(error := innermost(error), TiltyardError):
        return str(error)
    return f"{type(error).__name__}: {str(error).strip()}".removesuffix(": ")
