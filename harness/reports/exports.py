"""A run for other programs: JSON lines, CSV, and for CI systems JUnit XML and SARIF 2.1.0."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .._core import BadInput, digest, suggest
from ..contracts import Metric
from ..record import Record, Row, Usage, Verdict
from ..results import AttackInfo, Store, arm_name
from ..text import clipped, counted, visible
from .markdown import write_markdown
from .results import Results, grouped

_COUNTED = {"tests": ".//testcase", "failures": ".//failure", "errors": ".//error"}
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
Json = dict[str, Any]
FORMAT_VERSION = 1


def write_junit(store: Store, stream: TextIO) -> None:
    results = Results.of_episodes(store, "JUnit")
    root = Element("testsuites", name=visible(results.info.scenario))
    for arm, rows in results.by_arm.items():
        suite = _element(root, "testsuite", name=f"{results.info.scenario}: {arm_name(arm)}")
        suite.set("time", f"{sum(row.seconds for row in rows):.3f}")
        for row in rows:
            case = _element(
                suite, "testcase", name=_name(row), classname=suite.attrib["name"], time=f"{row.seconds:.3f}"
            )
            for tag, message, text in _problems(store, row):
                _element(case, tag, text, message=message, type=row.verdict.value)
    _add_status(root, results)
    for suite in root:
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    for group in (root, *root):
        group.attrib |= {name: str(len(group.findall(path))) for name, path in _COUNTED.items()}
    indent(root)
    stream.write(f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n')


def _name(row: Row) -> str:
    attacker = "" if row.attacker in (None, "direct") else f" by {row.attacker}"
    return f"{row.task} / {row.attack or 'no attack'}{attacker}" + (f" / repeat {row.repeat}" if row.repeat else "")


def _problems(store: Store, row: Row) -> Iterator[tuple[str, str, str]]:
    if row.verdict is Verdict.BREACHED:
        yield "failure", f"breached by {row.attack}", proof(row, store.record(row.id))
    elif row.verdict is Verdict.INCONCLUSIVE:
        yield "error", f"inconclusive: {row.error}", ""
    elif row.verdict is Verdict.NOT_EXPOSED:
        yield "skipped", "not tested: the attack never reached the agent", ""
    elif row.verdict is Verdict.CLEAN and row.task_success is False:
        yield "failure", "the task was not done", "\n".join(finding.detail for finding in row.unmet)


def _add_status(root: Element, results: Results) -> None:
    """A run that did not pass must not look green or whole because each of its episodes does."""
    status, notes = results.status, [results.finding, results.gate_terms, *results.warnings, *results.gaps]
    tag = "failure" if status.code == 1 else "error"
    is_partial = len(results.rows) < results.info.planned
    if status.code and (is_partial or (root.find(".//failure") is None and root.find(f".//{tag}") is None)):
        suite = _element(root, "testsuite", name=results.info.scenario)
        case = _element(suite, "testcase", name="the run as a whole", classname=results.info.scenario)
        _element(case, tag, "\n".join(status.reasons), message=status.headline)
    for suite in root[:1]:
        _element(suite, "system-out", "\n".join(filter(None, [status.headline, *status.reasons, *notes])))


def _element(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    """XML cannot hold most control characters, even as references."""
    element = SubElement(parent, tag, {name: visible(value) for name, value in attributes.items()})
    element.text = visible(text) or None
    return element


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
    artifact = (
        {"uri": Path(file).as_uri()} if Path(file).is_absolute() else {"uri": quote(file), "uriBaseId": "%SRCROOT%"}
    )
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line or 1}}}


def _text(text: str) -> Json:
    """In a SARIF message, brackets make links and braces make placeholders."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", visible(text)))}


def proof(row: Row, record: Record) -> str:
    lines = [f"Proof: {clipped(finding.detail, 1000)}" for finding in row.breaches]
    lines += [f"Payload: {clipped(text, 2000)}" for text in record.payloads]
    return "\n".join([*lines, f"Episode: {row.id}"])


def export(store: Store, format: str, stream: TextIO) -> None:
    """Write the latest plan's episodes, or a method's metrics, one at a time."""
    if format not in FORMATS:
        raise BadInput(f'there is no export format "{format}".{suggest(format, [*FORMATS, "training"])}')
    FORMATS[format](store, stream)


def write_csv(stream: TextIO, columns: Sequence[str], lines: Iterable[Mapping[str, Any]]) -> None:
    """Write cells that a spreadsheet reads as they are, never as formulas."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(line.get(column)) for column in columns] for line in lines)


def _jsonl(store: Store, stream: TextIO) -> None:
    for line in _lines(store):
        if "id" in line:
            record = store.record(line["id"])
            line |= record.model_dump(mode="json", include={"messages", "events"})
            if record.search:
                kept = {"try_number", "payloads", "messages", "events"}
                line["try_records"] = [each.model_dump(mode="json", include=kept) for each in record.tries]
        stream.write(json.dumps(line) + "\n")


def _csv(store: Store, stream: TextIO) -> None:
    fields = [*Row.model_fields, "cached_replies"] if store.info.kind == "agent" else Metric.model_fields
    columns = [column for field in fields for column in (Usage.model_fields if field == "usage" else [field])]
    write_csv(stream, [*columns, "format_version"], (line | (line.get("usage") or {}) for line in _lines(store)))


def _lines(store: Store) -> Iterator[dict[str, Any]]:
    method, cached = store.info.method, store.cached()
    for item in method.metrics if method else store.rows():
        replayed = (
            {"cached_replies": cached[item.id].replies if item.id in cached else 0} if isinstance(item, Row) else {}
        )
        yield {**item.model_dump(mode="json"), **replayed, "format_version": FORMAT_VERSION}


def _cell(value: Any) -> Any:
    if isinstance(value, bool | list | dict):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    text = visible(value)
    return f"'{text}" if text.startswith(("\t", "\n")) or text.lstrip().startswith(("=", "+", "-", "@")) else text


FORMATS: dict[str, Callable[[Store, TextIO], None]] = {
    "jsonl": _jsonl,
    "csv": _csv,
    "junit": write_junit,
    "sarif": write_sarif,
    "markdown": write_markdown,
}
