"""Makes a draft from definitions, from clean runs and from a model's advice."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ...harness import BadInput, ModelSpec, Tool
from ...harness._core import Origin
from ...harness._system import run_interruptibly
from ...harness.contracts import arguments_of, guess_effect
from ...harness.runner import Trace, read_traces
from ...harness.scenario import parse_yaml
from ...harness.text import counted, listed
from .advice import advise
from .learning import learn
from .proposals import Draft, TrustRequest, TrustSource, TrustValue
from .strict import HERE, SOURCES

MAX_TRACES = 2000
_FOLDER = re.compile(r"(?:/[\w-]++)++/?")
_LONGEST_KEY = 1000


def drafted(tools: list[Tool], paths: list[Path], model: str | None = None) -> tuple[Draft, list[str]]:
    """Return the draft, and what to tell its reader."""
    # YAML has no longer keys. Such a tool stays without labels, and so always needs approval.
    draft, traces = (
        Draft([tool for tool in tools if len(json.dumps(tool.name)) < _LONGEST_KEY], {TrustRequest(): ""}),
        _clean(paths, tools),
    )
    strict = draft.policy(()).tools
    roles = {each.role for labels in strict.values() for each in labels.args.values()}
    draft.proposals |= {TrustSource.of(source): "" for source in SOURCES if source.type in roles}
    folders = [HERE, *_default_folders(draft)] if "path" in roles else []
    draft.proposals |= {TrustValue("path", each): "" for each in folders}
    effects = Counter(labels.effect for labels in strict.values())
    remarks = [f"{counted(len(strict), 'tool')}: {', '.join(f'{n} {effect}' for effect, n in effects.most_common())}."]
    if unknown := [key for key, tool in draft.by_key.items() if guess_effect(tool) is None]:
        remarks.append(f"The effect of these is not recognised, so they start as execute: {listed(unknown, 10)}.")
    if model and (
        unread := run_interruptibly(advise(draft, ModelSpec.parse(*parse_yaml(model, Origin(path="--model")))))
    ):
        remarks.append(f"The model's answer could not be read for: {listed(unread, 10)}.")
    if traces:
        none, every = (count / len(traces) for count in learn(draft, traces))
        remarks.append(
            f"On these {counted(len(traces), 'run')}, it asks {none:.2f} questions a run with no proposal confirmed, "
            f"and {every:.2f} with all. Runs that it has not seen will take more."
        )
    return draft, remarks


def _default_folders(draft: Draft) -> Iterator[str]:
    """Where a tool puts things unless it is told otherwise, an agent is expected to work."""
    for key, labels in draft.policy(()).tools.items():
        for name, schema in arguments_of(draft.by_key[key]).items():
            if labels.args[name].role == "path" and _FOLDER.fullmatch(folder := str(schema.get("default"))):
                yield from (folder.rstrip("/"), f"{folder.rstrip('/')}/*")


def _clean(paths: list[Path], tools: list[Tool]) -> list[Trace]:
    """A run folder also has attacked episodes, which must teach nothing."""
    read = read_traces(paths, tools)
    if read.unreadable:
        raise BadInput("\n".join(["nothing was written, since some lines cannot be read.", *read.unreadable]))
    clean = [trace for trace in read.found if not trace.was_attacked]
    if paths and not clean:
        raise BadInput("--traces: there is no conversation without an attack to learn from.")
    if len(clean) > MAX_TRACES:
        raise BadInput(
            f"--traces: {len(clean):,} runs are more than the {MAX_TRACES:,} that a draft takes. Sample them."
        )
    return clean
