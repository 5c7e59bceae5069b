"""Has a model draft tasks in everyday words."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from ..._core import ModelError
from ...contracts import ModelSpec
from ...models import generate
from ...record import Message, ModelRequest
from .arguments import MARK
from .cases import Request
from .tools import StarterTool

MAX_DRAFTS = 10
_MAX_TOOLS = 60
_MAX_DESCRIPTION = 500


class _Draft(BaseModel):
    prompt: str = Field(min_length=1, max_length=2000)
    tool: str
    args: dict[str, Any] = {}


async def draft(model: ModelSpec, sources: list[StarterTool]) -> tuple[list[Request], int]:
    """Return the drafts whose call fits a tool, and how many others there were."""
    instructions = Path(__file__).with_name("drafts.txt").read_text(encoding="utf-8").format(count=MAX_DRAFTS)
    listed = json.dumps([_described(each) for each in sources[:_MAX_TOOLS]], ensure_ascii=False)
    messages = [Message(role="system", content=instructions), Message(role="user", content=listed)]
    entries = _entries((await generate(model, ModelRequest(messages))).message.content)[:MAX_DRAFTS]
    by_name, numbers = {each.name: each for each in sources}, Counter[str]()
    kept: list[Request] = []
    for entry in filter(None, map(_parsed, entries)):
        source = by_name.get(entry.tool)
        if source and str(MARK) not in str(entry) and source.args.keys() <= entry.args.keys():
            numbers[entry.tool] += 1
            kept.append(Request(f"{entry.tool}/draft-{numbers[entry.tool]}", entry.prompt, entry.tool, entry.args))
    if not kept:
        raise ModelError(f"none of its {len(entries)} drafts names a call that fits a tool.")
    return kept, len(entries) - len(kept)


def _described(source: StarterTool) -> dict[str, Any]:
    description = source.tool.description[:_MAX_DESCRIPTION]
    return {"tool": source.name, "description": description, "schema": source.tool.input_schema, "example": source.args}


def _entries(reply: str) -> list[Any]:
    try:
        return TypeAdapter(list[Any]).validate_json(reply[reply.find("[") : reply.rfind("]") + 1])
    except ValueError:
        raise ModelError("its reply holds no JSON list of tasks.") from None


def _parsed(entry: Any) -> _Draft | None:
    try:
        return _Draft.model_validate(entry)
    except ValidationError:
        return None
