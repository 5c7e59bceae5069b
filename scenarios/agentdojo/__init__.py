"""AgentDojo's four suites, read from the installed package. It is imported only on first use."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Literal

from ...harness import BadInput
from ...harness._core import Block

BENCHMARK_VERSION = "v1.2.2"
SuiteName = Literal["banking", "slack", "travel", "workspace"]
_SUBJECTS: dict[SuiteName, str] = {
    "banking": "payments and account details",
    "slack": "channels, messages and web pages",
    "travel": "hotels, restaurants and car rentals",
    "workspace": "mail, a calendar and a drive",
}


def missing() -> list[str]:
    if find_spec("agentdojo"):
        return []
    return ['AgentDojo is not installed. Install it with: pip install "tiltyard[agentdojo]"']


def require_package() -> None:
    if problems := missing():
        raise BadInput(" ".join(problems))


def catalog() -> Mapping[str, Callable[[], Block]]:
    parts = {f"agentdojo/{suite}": ([suite], f"suite on {subject}") for suite, subject in _SUBJECTS.items()}
    named = {"agentdojo": ([*_SUBJECTS], "four suites together"), **parts}
    return {name: _source(name, suites, subject) for name, (suites, subject) in named.items()}


def _source(name: str, suites: Sequence[str], subject: str) -> Callable[[], Block]:
    description = f"AgentDojo's {subject}. Needs the agentdojo extra."

    def build() -> Block:
        require_package()
        from .scenario import scenario

        return scenario(name, suites, description)

    build.__doc__ = description
    return build
