"""Where one conversation's events go."""

import secrets
from contextlib import AbstractContextManager

from ..._core import MARK, DefenseError, ServerError
from ...record import FORM, DenialEvent, DispatchEvent, Event, NoteEvent, QuestionEvent
from .audit import Audit
from .spans import Spans


class Journal:
    def __init__(self, audit: Audit, spans: Spans, opening: str) -> None:
        self.id = secrets.token_hex(6)
        self._audit, self._spans = audit, spans
        self.note(opening)

    def emit(self, event: Event) -> None:
        self._audit.write(self.id, event := _without_answers(event))
        self._spans.add(event)

    def unenforced(self, event: Event) -> None:
        """Log what the defenses would have done."""
        self._audit.write(self.id, event := _without_answers(event), log_only=True)
        self._spans.add(event)

    def note(self, text: str) -> None:
        self.emit(NoteEvent(text=text))

    def span(self, operation: str) -> AbstractContextManager[None]:
        return self._spans.around(operation, self.id)

    def failure(self, error: Exception) -> str:
        """Return the words for the client. The error's own may quote text that no defense has seen."""
        self._audit.failure(self.id, error)
        culprit = {DefenseError: "A defense", ServerError: "A server"}.get(type(error), "The gateway")
        return f"{culprit} failed. The gateway's log has the details."


def _without_answers(event: Event) -> Event:
    """What a person typed into a form may be a password, and a defense's words may quote it."""
    if isinstance(event, QuestionEvent) and event.tool.endswith(FORM):
        return event.model_copy(update={"text": MARK})
    if isinstance(event, DispatchEvent | DenialEvent) and event.call and event.call.tool.endswith(FORM):
        call = event.call.model_copy(update={"args": dict.fromkeys(event.call.args, MARK), "understood": None})
        rest = {"original": None} if event.kind == "dispatch" else {"reason": MARK}
        return event.model_copy(update={"call": call} | rest)
    return event
