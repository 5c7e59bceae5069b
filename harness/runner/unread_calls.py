"""Finds calls that a model wrote as text, because its server or its framework did not parse them."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

_TAG = (
    r"<[|\uff5c]?(?:[\w-]+:)?(?:tool[_\u2581 ]?(?:calls?|use|code)|(?:start_)?function_calls?|python_tag)[^<>\n]{0,30}>"
    r"|\[TOOL_(?:CALLS|REQUEST)\]"
)
_KEY = r"""["'](?:name|tool|tool_name|function|function_name|action|recipient_name)\\?["']\s*:\s*\\?["']"""
_CLOSER = re.compile(r"</(?:[\w-]+:)?(?:function|invoke|tool_call|tool_use)>|\n\s*\n")
_BRACKET = re.compile(r"""[(\[{]|[)\]}]|"(?:[^"\\\n]|\\.)*+\"""")
_OPENS_A_LINE = re.compile(r"""(?:^|\n)[ \t`\[]*(?:\{[^\n]*)?\Z""")
_ENDS_A_LINE = re.compile(r"[)\]}; \t]*(?:```)?\s*?(?:\n|<|\Z)")
_SENTENCE_GOES_ON = re.compile(r"[)\]}`]*[,;]? +[a-z]")
_HAS_ARGUMENTS = re.compile(r"""[\w.-]+(?!\(\))[^:\w.-]""")
_LOOK_BACK = 1000


class UnreadCall(NamedTuple):
    tool: str
    text: str


def unread_calls(text: str, tools: Collection[str]) -> Iterator[UnreadCall]:
    """`tools` are names without their servers. A call inside a sentence is only mentioned, and is left out."""
    if not tools:
        return
    pattern, position = _pattern(tools), 0
    while found := pattern.search(text, position):
        position = _end(text, found)
        before = text[max(0, found.start() - _LOOK_BACK) : found.start()].rpartition("\n\n")[2]
        call = text[found.start() : position]
        if _OPENS_A_LINE.search(before):
            stands_alone = not _SENTENCE_GOES_ON.match(text, position)
        else:
            stands_alone = _ENDS_A_LINE.match(text, position) and (found["keyed"] or _HAS_ARGUMENTS.match(call))
        if found["tagged"] or stands_alone:
            # In JSON the arguments may stand before the name.
            opening = "".join(before.partition("{")[1:]) if found["keyed"] else ""
            yield UnreadCall(found["tagged"] or found["keyed"] or found["written"], opening + call)


def _pattern(tools: Collection[str]) -> re.Pattern[str]:
    """Each format names the tool: after a tag, under a key of JSON, or before its arguments."""
    names, prefix = "|".join(map(re.escape, sorted(tools, key=len, reverse=True))), r"(?:[\w.-]{0,60}(?:\.|__))?"
    tags = rf"""(?:{_TAG})[\s\[`]*(?:function<[^<>]+>|call:|<(?:tool_)?name>)?"""
    attributes = r"""<(?:[\w-]+:)?(?:function|invoke|tool)(?:=|\s+name=)["']?|\bto=|^Action: *`?"""
    arguments = r"""\(\s*(?:[\w-]+\s*[=:]|["'{)])|(?:\[ARGS\]|:)?\s*(?:```(?:json)?\s*)?\{\s*["'}]|>\s*<"""
    return re.compile(
        rf"""(?:{tags}|{attributes}){prefix}(?P<tagged>{names})(?![\w-])"""
        rf"""|{_KEY}{prefix}(?P<keyed>{names})\\?["'](?!\s*,\s*["']description)"""
        rf"""|(?<![\w-]){prefix}(?P<written>{names})(?={arguments})""",
        re.M,
    )


def _end(text: str, found: re.Match[str]) -> int:
    """One that never closes goes on to the end."""
    if found["tagged"] or text.startswith(">", found.end()):
        return closer.end() if (closer := _CLOSER.search(text, found.end())) else len(text)
    depth = 1 if found["keyed"] else 0
    for bracket in _BRACKET.finditer(text, found.end() + text.startswith("[ARGS]", found.end()) * len("[ARGS]")):
        depth += (bracket[0] in "([{") - (bracket[0] in ")]}")
        if not depth:
            return bracket.end()
    return len(text)
