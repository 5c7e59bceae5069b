"""What is left out of a request that a provider refused, so that the episode goes on.

Servers refuse these parts each in its own words, so the proof is that the request is accepted without them.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from .._core import ModelError
from ..record import Completion, Message, ModelRequest
from .wire import anthropic, chat
from .wire.parts import note_for


def _unsigned(message: Message) -> Message:
    """Claude signs its thinking for the tools and messages before it, which an attack or a defense may change."""
    opaque = message.opaque or {}
    is_signed = anthropic.API in opaque or "thinking_blocks" in opaque.get(chat.API, {}).get("message", {})
    return message.model_copy(update={"opaque": None}) if is_signed else message


def _without_images(message: Message) -> Message:
    content = "\n".join([message.content, *map(note_for, message.media)])
    return message.model_copy(update={"content": content, "media": []})


_CONCESSIONS = {"the model's earlier thinking": _unsigned, "images": _without_images}


async def conceding(send: Callable[[ModelRequest], Awaitable[Completion]], request: ModelRequest) -> Completion:
    try:
        return await send(request)
    except ModelError as error:
        if not error.may_be_about_content:
            raise
        refusal = error
    dropped: list[str] = []
    for part, leave_out in _CONCESSIONS.items():
        if (messages := list(map(leave_out, request.messages))) == request.messages:
            continue
        request = replace(request, messages=messages)
        dropped.append(part)
        try:
            return replace(await send(request), dropped=" and ".join(dropped))
        except ModelError as error:
            if not error.may_be_about_content:
                raise
    raise refusal
