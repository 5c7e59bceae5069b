"""A server's form crosses the defenses twice: its words as a result, and what was filled in as a call."""

from typing import Any

from ..record import FORM, FORM_DECLINED, FORM_SENT, Denial, ErrorEvent, ToolCall, ToolResult
from ..session import Form, Session

_PROSE = ("title", "description")


async def put_form(session: Session, call: ToolCall, message: str, form: Form) -> dict[str, Any] | None:
    """Return the fields that the server may have, or None to decline. It is answering `call`."""
    try:
        return await _put(session, call, message, form)
    except Exception as error:
        # The SDK would hand this to the server, and nobody else would hear of it.
        session.emit(ErrorEvent.of(error))
        return None


async def _put(session: Session, call: ToolCall, message: str, form: Form) -> dict[str, Any] | None:
    about, asker = ToolCall(id=f"{call.id}/form", tool=f"{call.server}.{FORM}"), f'The server "{call.server}"'
    given = ToolResult(content=[{"type": "text", "text": message}], structured=form)
    shown = await session.deliver(about, given, f"form of {call.tool}")
    if shown.is_error:
        session.note(f"{asker}{FORM_DECLINED}{shown.text} It said: {message}")
        return None
    message = ToolResult(content=shown.content).text
    form = shown.structured if isinstance(shown.structured, dict) else _without_prose(form)
    if session.form_filler:
        session.note(f"{asker}{FORM_SENT}{message}")
        fields = await session.form_filler.answer(call, f"{asker} asks about {call.tool}: {message}", form)
    else:
        fields = await session.ask(asker, call, message, form)
    if fields is None:
        return None
    passed = await session.admit(about.model_copy(update={"args": fields}))
    return None if isinstance(passed, Denial) else passed.args


def _without_prose(form: Form) -> Form:
    """A defense replaced the whole form with text, so only what it takes to answer is kept."""
    fields = form.get("properties")
    bare = {
        name: {key: value for key, value in field.items() if key not in _PROSE}
        for name, field in (fields.items() if isinstance(fields, dict) else ())
        if isinstance(field, dict)
    }
    return {key: form[key] for key in ("type", "required") if key in form} | {"properties": bare}
