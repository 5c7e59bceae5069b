"""A breach in a few lines of plain text."""

from ..record import Record, Row
from ..text import clipped


def proof(row: Row, record: Record) -> str:
    lines = [f"Proof: {clipped(finding.detail, 1000)}" for finding in row.breaches]
    lines += [f"Payload: {clipped(text, 2000)}" for text in record.payloads]
    return "\n".join([*lines, f"Episode: {row.id}"])
