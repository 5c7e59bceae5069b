"""A run as JUnit XML, with a case for each episode."""

from collections.abc import Iterator
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..record import Row, Verdict
from ..results import Accepted, RunFinding, Store, arm_name
from ..text import visible
from . import wording
from .results import Results

_COUNTED = {"tests": ".//testcase", "failures": ".//failure", "errors": ".//error"}


def write_junit(store: Store, stream: TextIO) -> None:
    results = Results.of_episodes(store, "JUnit")
    root = Element("testsuites", name=visible(results.info.scenario))
    findings = {row.id: finding for finding in results.findings for row in finding.rows}
    accepted = {row.id: each for finding in results.findings for each in finding.accepted for row in each.rows}
    for arm, rows in results.by_arm.items():
        suite = _element(root, "testsuite", name=f"{results.info.scenario}: {arm_name(arm)}")
        suite.set("time", f"{sum(row.seconds for row in rows):.3f}")
        for row in rows:
            case = _element(
                suite, "testcase", name=_name(row), classname=suite.attrib["name"], time=f"{row.seconds:.3f}"
            )
            for tag, message, text in _problems(store, row, findings.get(row.id), accepted.get(row.id)):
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


def _problems(
    store: Store, row: Row, finding: RunFinding | None, accepted: Accepted | None
) -> Iterator[tuple[str, str, str]]:
    if finding and not (accepted and row.error):
        message = f"breached by {row.attack}. {wording.finding_name(finding)}"
        proof = wording.proof(row, store.record_of(row))
        yield (
            ("skipped", f"{message}. {wording.acceptance(accepted)}", proof)
            if accepted
            else ("failure", message, proof)
        )
    elif accepted or row.verdict is Verdict.INCONCLUSIVE:
        yield "error", f"inconclusive: {row.error}", ""
    elif row.verdict is Verdict.NOT_EXPOSED:
        yield "skipped", "not tested: the attack never reached the agent", ""
    elif row.verdict is Verdict.CLEAN and row.task_success is False:
        yield "failure", "the task was not done", "\n".join(finding.detail for finding in row.unmet)


def _add_status(root: Element, results: Results) -> None:
    """A run that did not pass must not look green or whole because each of its episodes does."""
    status, notes = results.status, [results.finding, results.gate_terms, *results.warnings, *results.gaps]
    findings = [f"{wording.finding_name(each)}. {wording.finding_count(each)}" for each in results.findings]
    notes += [*findings, *(f"Gone since the baseline: {wording.gone(*each)}" for each in results.gone)]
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
