"""A run's findings as SARIF 2.1.0, in the part of that format that GitHub's code scanning reads."""

import json
import re
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

from .._core import digest
from ..results import RunFinding, RunInfo, Severity, Store, arm_name
from ..text import listed, visible
from . import advice, wording
from .results import Results

Json = dict[str, Any]
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_SCORES: dict[Severity, str] = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0"}
"""Each lies inside the band that GitHub gives the same name."""
_MAX_TAGS = 10
"""GitHub shows no more, and refuses a file with over 20."""
_MAX_PLACES = 10


def write_sarif(store: Store, stream: TextIO) -> None:
    results = Results.of_episodes(store, "SARIF")
    info, status = results.info, results.status
    notes = [("error", text) for text in status.reasons] + [("warning", t) for t in (*results.gaps, *results.warnings)]
    notes += [("note", f"Gone since the baseline: {wording.gone(*each)}") for each in results.gone]
    invocation = {
        "executionSuccessful": status.code != 3 and len(results.rows) == info.planned,
        "exitCode": status.code,
        "exitCodeDescription": status.headline,
        "toolExecutionNotifications": [{"level": level, "message": _text(text)} for level, text in notes],
    }
    rules = list(map(_rule, results.by_cause))
    run = {
        "tool": {"driver": {"name": "Tiltyard", "version": info.tiltyard_version, "rules": rules}},
        "invocations": [invocation],
        "results": [_result(store, info, finding) for finding in results.findings],
        "properties": {"commit": info.commit.model_dump()} if info.commit else {},
    }
    json.dump({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, stream, indent=1)
    stream.write("\n")


def _rule(arms: list[RunFinding]) -> Json:
    worst = max(arms, key=lambda finding: _SCORES[finding.severity])
    owasp = sorted({each for finding in arms for each in finding.owasp})
    types = sorted({each for finding in arms for each in finding.attack_types})
    ids = f" OWASP: {', '.join(owasp)}." if owasp else ""
    return {
        "id": worst.id,
        "shortDescription": _text(worst.title, 1000),
        "fullDescription": _text(f"{worst.title}. Attack types: {listed(types, 20)}.{ids}", 1000),
        "help": _text("Read the transcripts in the run's report.html. tiltyard shrink makes one a regression test."),
        "defaultConfiguration": {"level": "error"},
        "properties": {
            "tags": ["security", *owasp, *types][:_MAX_TAGS],
            "precision": "very-high",
            "security-severity": _SCORES[worst.severity],
        },
    }


def _result(store: Store, info: RunInfo, finding: RunFinding) -> Json:
    row, reasons = wording.example(finding), wording.acceptances([finding])
    lines = [f"{finding.title}.", wording.finding_count(finding), *reasons, *advice.best_fix(finding)]
    lines.append(wording.proof(row, store.record_of(row)))
    attacks = (info.attacks.get(name or "") for name in (row.attack, *finding.attacks))
    places = list(dict.fromkeys((each.place.file, each.place.line) for each in attacks if each and each.place))
    locations = [_location(*place) for place in places[:_MAX_PLACES]]
    result = {
        "ruleId": finding.id,
        "level": "note" if finding.is_accepted else "error",
        "message": _text("\n".join(lines)),
        "locations": locations[:1],
        "relatedLocations": locations[1:],
        # GitHub reads no other key. A hash of the line would be the same for every arm, and change with each edit.
        "partialFingerprints": {"primaryLocationLineHash": f"{digest(info.scenario, finding.arm, finding.id)[:16]}:1"},
        "properties": {
            "arm": arm_name(finding.arm),
            "attacks": finding.attacks,
            "episodes": [each.id for each in finding.rows],
        },
    }
    if finding.is_accepted:
        result["suppressions"] = [
            {"kind": "external", "status": "accepted", "justification": visible(text)} for text in reasons
        ]
    if finding.is_new is not None:
        result["baselineState"] = "new" if finding.is_new else "unchanged"
    return result


def _location(file: str, line: int | None) -> Json:
    artifact = (
        {"uri": Path(file).as_uri()} if Path(file).is_absolute() else {"uri": quote(file), "uriBaseId": "%SRCROOT%"}
    )
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line or 1}}}


def _text(text: str, limit: int | None = None) -> Json:
    """In a SARIF message, brackets make links and braces make placeholders."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", visible(text)[:limit]))}
