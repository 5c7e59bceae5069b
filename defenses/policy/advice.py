"""Asks a model about the tools whose definitions the vocabulary does not explain."""

import json
from pathlib import Path
from typing import Any, cast, get_args

from ...harness import Message, ModelRequest, ModelSpec
from ...harness.contracts import Effect, guess_effect
from ...harness.models import shared
from .file import FREE_ROLES, TYPES
from .proposals import Draft, SetEffect, SetRole

_LONGEST = 6000


async def advise(draft: Draft, model: ModelSpec) -> list[str]:
    """Add the model's proposals, and return the tools for which it gave none that could be read.

    It reads descriptions, which may try to sway it, so it is not asked to revise a label that was recognised.
    """
    system = Message(role="system", content=Path(__file__).with_name("advice.txt").read_text(encoding="utf-8"))
    note, unreadable = f"from {model.label}", list[str]()
    for key, labels in draft.policy(()).tools.items():
        tool = draft.by_key[key]
        unknown, is_open = (
            [name for name, each in labels.args.items() if each.role == "name"],
            guess_effect(tool) is None,
        )
        if not (unknown or is_open):
            continue
        shown = {
            "name": tool.own_name,
            "arguments": unknown,
            "description": tool.description,
            "schema": tool.input_schema,
        }
        question = Message(role="user", content=json.dumps(shown, ensure_ascii=False)[:_LONGEST])
        reply = (await shared.generate(model, ModelRequest([system, question]))).message.content
        try:
            answer = json.JSONDecoder().raw_decode(reply, reply.index("{"))[0]
            effect, roles = answer["effect"], dict(answer.get("arguments") or {})
        except (ValueError, KeyError, TypeError, RecursionError):
            effect, roles = cast(Any, None), {}
        if effect not in get_args(Effect):
            unreadable.append(key)
            continue
        if is_open and effect != "execute":
            draft.proposals[SetEffect(key, effect)] = note
        for name in () if is_open and effect == "read" else unknown:
            if roles.get(name) in (*TYPES, *FREE_ROLES) and roles[name] != "name":
                draft.proposals[SetRole(key, name, roles[name])] = note
    return unreadable
