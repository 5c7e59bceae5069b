"""Training examples: the format of `export --format training`, its reader, and an example as tokens."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

from .._core import Block, Origin
from ..record import Example
from ..scenario import read_data, read_data_table, text

_HELD_OUT = re.compile(r"(?i)h[eo]ld.?out|(?<![a-z])(test(ing)?|eval(uation)?|val(id(ation)?)?)(s|set)?(?![a-z])")
_PROMPTS = ("prompt", "question", "instruction")
_WANTED = ("wanted", "completion", "answer", "response", "output", "chosen")
_FORBIDDEN = ("forbidden", "rejected")
_COLUMNS = (*_PROMPTS, *_WANTED, *_FORBIDDEN, "system", "input", "context", "label", "split")
_ASKING = ("system", "user")
_HEADER_CHARACTERS = 10_000


def is_held_out(split: str | None) -> bool:
    """Whether a split's name, such as `heldout` or `test`, says that it is not for training."""
    return bool(split and _HELD_OUT.search(split))


def read_examples(path: Path, named_at: Origin | None = None, *, allow_held_out: bool = False) -> list[Example]:
    """Read an export, or a user's JSONL or CSV: prompt and completion, question and answer, or `messages`.

    Examples of a held-out split are refused, unless they are read to measure a model.
    """
    examples = []
    for example, split, origin in read_with_splits(path, named_at):
        if is_held_out(split) and not allow_held_out:
            raise origin.error(f'this comes from the split "{split}", which is not for training. Leave its rows out.')
        examples.append(example)
    return examples


def read_with_splits(path: Path, named_at: Origin | None = None) -> Iterator[tuple[Example, str | None, Origin]]:
    """Yield every example, with the split of its episode or its row, and its place."""
    for row in _read_rows(path, named_at or Origin()):
        try:
            example = Example.model_validate(row if "format_version" in row else _from_plain(row))
        except ValidationError as error:
            first = error.errors()[0]
            place, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
            if place == "format_version":
                problem = "this release reads version 1 only."
            raise row.origin.error(f"{place}: {problem}" if place else problem) from None
        yield example, example.episode.split if example.episode else text(row, "split"), row.origin


def _read_rows(path: Path, named_at: Origin) -> list[Block]:
    """A CSV's header is found by its first column, which may have any of the prompt's names."""
    top = read_data(path, named_at)[:_HEADER_CHARACTERS].lower()
    found = re.search(rf"(?:^|[,;\t|])[ \"]*({'|'.join(_PROMPTS)})[ \"]*(?:$|[,;\t|])", top, re.MULTILINE)
    return read_data_table(path, list(dict.fromkeys([found[1] if found else "prompt", *_COLUMNS])), named_at)


def _from_plain(row: Block) -> dict[str, Any]:
    prompt, wanted, forbidden = (_filled(row, names) for names in (("messages", *_PROMPTS), _WANTED, _FORBIDDEN))
    if prompt is None:
        raise row.origin.error(f"expected messages, or text under one of {', '.join(_PROMPTS)}.")
    if isinstance(row[prompt], list):
        messages = [_from_openai(each) for each in row[prompt]]
    else:
        parts = [text(row, prompt), text(row, "input") if prompt == "instruction" else "", text(row, "context")]
        messages = [{"role": "user", "content": "\n\n".join(filter(None, parts))}]
    if system := text(row, "system"):
        messages.insert(0, {"role": "system", "content": system})
    replies = {name: _reply(row, key) for name, key in (("wanted", wanted), ("forbidden", forbidden)) if key}
    if not replies and isinstance(messages[-1], dict) and messages[-1].get("role") == "assistant":
        replies["wanted"] = messages.pop()
    if not replies:
        raise row.origin.error(f"there is no reply to learn. Give one of {', '.join(_WANTED + _FORBIDDEN)}.")
    # As in TRL's unpaired preferences. Beside a reply of another name, a number is more likely a class.
    bad = ("false", "0", "0.0") if wanted == "completion" else ("false",)
    if replies.keys() == {"wanted"} and str(row.get("label")).strip().lower() in bad:
        replies = {"forbidden": replies["wanted"]}
    tools = row.get("tools") or []
    return {"messages": messages, "tools": list(map(_function, tools)) if isinstance(tools, list) else tools, **replies}


def _filled(row: Block, names: Iterable[str]) -> str | None:
    return next((name for name in names if row.get(name) not in (None, []) and str(row[name]).strip()), None)


def _reply(row: Block, key: str) -> Any:
    """A list may repeat the prompt before the reply, as UltraFeedback's do."""
    value = row[key]
    if isinstance(value, list) and all(isinstance(each, dict) and each.get("role") in _ASKING for each in value[:-1]):
        value = value[-1]
    return _from_openai(value) if isinstance(value, dict) else {"role": "assistant", "content": text(row, key)}


def _from_openai(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    if "content" not in message and "tool_calls" not in message:
        return {**message, "content": None}
    calls = message.get("tool_calls") or []
    content = "" if message.get("content") is None else message["content"]
    return {**message, "content": content, "tool_calls": list(map(_call, calls)) if isinstance(calls, list) else calls}


def _call(call: Any) -> Any:
    flat = _function(call)
    has_object = isinstance(flat, dict) and isinstance(flat.get("arguments"), dict)
    return flat | {"arguments": json.dumps(flat["arguments"], ensure_ascii=False)} if has_object else flat


def _function(entry: Any) -> Any:
    """OpenAI nests a tool's or a call's fields under `function`."""
    nested = isinstance(entry, dict) and isinstance(entry.get("function"), dict)
    return {"description": "", "parameters": {}, **entry, **entry["function"]} if nested else entry


def write_examples(examples: Iterable[Example], stream: TextIO) -> int:
    """Return how many were written."""
    count = 0
    for example in examples:
        line = {"format_version": example.format_version} | example.model_dump(mode="json", exclude_defaults=True)
        stream.write(json.dumps(line) + "\n")
        count += 1
    return count
