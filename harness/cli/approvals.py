"""`tiltyard approvals`: a gateway's queue of questions, in a terminal."""

import os
import re
import secrets
from textwrap import indent
from typing import Annotated, Any, Literal
from urllib.parse import quote

from typer import Argument, Option, prompt

from .._core import BadInput
from ..text import visible

_TOKEN_VARIABLE = "TILTYARD_APPROVAL_TOKEN"


def approvals(
    action: Annotated[Literal["list", "approve", "deny", "token"], Argument(help="token makes a new token.")] = "list",
    question: Annotated[str | None, Argument(help="The id of the question to approve or deny.")] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="As under approvals in the gateway's file.")] = None,
) -> None:
    """List or answer the questions that a gateway's defenses ask.

    It asks for the approval token, unless that is in TILTYARD_APPROVAL_TOKEN.
    """
    from ..serving import APPROVALS_PORT, digest_of

    if (question is None) == (action in ("approve", "deny")):
        raise BadInput("approve and deny take the id of a question, and list and token take none.")
    if question is not None and not re.fullmatch("[0-9a-f]+", question):
        raise BadInput(f'"{question}" is not the id of a question. To see the ids, run: tiltyard approvals')
    if action == "token":
        print(f"The token, which the agent must never get:\n\n{(token := secrets.token_hex(32))}\n")
        print(f'For the gateway\'s file:\n\napprovals: {{token_sha256: "{digest_of(token)}"}}')
    elif action == "list":
        questions = _send("GET", "", port or APPROVALS_PORT)
        print(visible("\n\n".join(map(_shown, questions))) or "No call waits for an answer.")
    else:
        _send("POST", f"/{question}/{action}", port or APPROVALS_PORT)
        print("Approved." if action == "approve" else "Denied.")


def _shown(question: dict[str, str]) -> str:
    """Only the id's line starts at the margin, so no text can pass for another question."""
    head = f"{question['id']}  (session {question['session']}, open until {question['expires']})"
    return f"{head}\n" + indent(f"{question['text']}\n{question['tool']} {question['arguments']}", "    ")


def _send(method: str, path: str, port: int) -> list[dict[str, Any]]:
    import httpx2

    token = (os.environ.get(_TOKEN_VARIABLE) or prompt("Approval token", hide_input=True, err=True)).strip()
    url, headers = f"http://127.0.0.1:{port}/questions{path}", {"Authorization": f"Bearer {quote(token)}"}
    try:
        response = httpx2.request(method, url, headers=headers, trust_env=False)
        if response.status_code == 401:
            raise BadInput("that is not the approval token.")
        if path and response.status_code == 404:
            raise BadInput("that question is not open. It was answered or withdrawn, or its time ran out.")
        response.raise_for_status()
        return [] if path else response.json()["questions"]
    except (httpx2.HTTPError, ValueError, LookupError):
        raise BadInput(
            f"no gateway's queue answers on port {port}. Give --port as under approvals in its file."
        ) from None
