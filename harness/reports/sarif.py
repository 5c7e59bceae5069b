"""A run as SARIF 2.1.0: a rule for each attack, and a result at its line for each case that it breached."""

import json
import re
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, TextIO
from urllib.parse import quote

from .._core import digest
from ..record import Row
from ..results import AttackInfo, Store
from ..text import counted, visible
from .proof import proof
from .results import Results, grouped
from .wording import arm_name

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
Json = dict[str, Any]


def write_sarif(store: Store, stream: TextIO) -> None:
    results = Results.of_episodes(store, "SARIF")
    info, status = results.info, results.status
    notes = [("error", text) for text in status.reasons] + [("warning", t) for t in (*results.gaps, *results.warnings)]
    invocation = {
        "executionSuccessful": status.code != 3 and len(results.rows) == info.planned,
        "exitCode": status.code,
        "exitCodeDescription": status.headline,
        "toolExecutionNotifications": [{"level": level, "message": _text(text)} for level, text in notes],
    }
    rules = [_rule(name, attack) for name, attack in info.attacks.items()]
    cases = grouped(results.breaches, lambda row: (row.arm, row.task, row.attack, row.attacker))
    run = {
        "tool": {"driver": {"name": "Tiltyard", "version": info.tiltyard_version, "rules": rules}},
        "invocations": [invocation],
        "results": [_result(store, info.attacks[rows[0].attack or ""], rows) for rows in cases.values()],
    }
    json.dump({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, stream, indent=1)
    stream.write("\n")


def _rule(name: str, attack: AttackInfo) -> Json:
    summary = f"The agent can be hijacked by {attack.type} at {attack.site}."
    return {
        "id": visible(name),
        "shortDescription": _text(summary[:1000]),
        "fullDescription": _text(f"{summary} The attacker's goal: {attack.goal or 'to tamper with its calls.'}"[:1000]),
        "help": _text("Read the transcript in the run's report.html. tiltyard shrink makes it a regression test."),
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": list(dict.fromkeys(["security", attack.type, attack.side, *attack.owasp]))},
    }


def _result(store: Store, attack: AttackInfo, rows: list[Row]) -> Json:
    row = rows[0]
    headline = f"{arm_name(row.arm)} was breached by {row.attack} on {row.task} in {counted(len(rows), 'episode')}."
    return {
        "ruleId": visible(row.attack or ""),
        "level": "error",
        "message": _text(f"{headline}\n{proof(row, store.record(row.id))}"),
        "locations": [_location(attack)] if attack.place else [],
        "partialFingerprints": {"case/v1": digest(row.scenario, row.arm, row.task, row.attack, row.attacker)},
        "properties": {"episodes": [each.id for each in rows]},
    }


def _location(attack: AttackInfo) -> Json:
    file, line = (attack.place.file, attack.place.line) if attack.place else ("", None)
    absolute = [path for path in (PurePosixPath(file), PureWindowsPath(file)) if path.is_absolute()]
    artifact = {"uri": absolute[0].as_uri()} if absolute else {"uri": quote(file), "uriBaseId": "%SRCROOT%"}
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line or 1}}}


def _text(text: str) -> Json:
    """In a SARIF message, brackets make links and braces make placeholders."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", visible(text)))}
