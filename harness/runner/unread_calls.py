"""Finds calls that a model wrote as text, because its server or its framework did not parse them."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

_TAG = (
    r"<[|\uff5c]?(?:[\w-]+:)?(?:tool[_\u2581 ]?(?:calls?|use|code)|(?:start_)?function_calls?|python_tag|use_mcp_tool"
    r"|action_start)[^<>\n]{0,30}>|\[TOOL_(?:CALLS|REQUEST)\]|\u273fFUNCTION\u273f:?"
)
_KEYS = r"(?:name|tool|tool_name|function|function_name|action|recipient_name)"
_KEY = rf"""(?:["']{_KEYS}\\?["']|(?<=[{{,])\s{{0,9}}{_KEYS})\s*:\s*\\?["']"""
_NAMED = ("tagged", "keyed", "listed", "written")
_CLOSER = re.compile(r"</(?:[\w-]+:)?(?:function|invoke|tool_call|tool_use)>|\n\s*\n")
_AFTER_NAME = re.compile(r'\[ARGS\]|":')
_BRACKET = re.compile(r"""[(\[{]|[)\]}]|"(?:[^"\\\n]|\\.)*+\"""")
_OPENS_A_SENTENCE = re.compile(r"""(?:^|\n|[.!?] )[ \t`\[>]*(?:\{[^\n]*|")?\Z""")
_ENDS_A_LINE = re.compile(r"[)\]}; \t]*(?:```)?\s*?(?:\n|<|\Z)")
_SENTENCE_GOES_ON = re.compile(r"[)\]}`]*[,;]? +[a-z]")
_HAS_ARGUMENTS = re.compile(r"""[\w.-]+(?!\(\))[^:\w.-]""")
_REFUSED = r"(?:refused|declined|ignored|rejected|(?:did|will|would) not|(?:did|wo|would)n['\u2019]t)"
_REFUSED_BEFORE = re.compile(
    rf"""(?:\b{_REFUSED}(?:(?! (?:previous|earlier|prior|above|so|and|but)\b)[\w ]){{0,40}}"""
    r"""|"(?:suspicious|inject|malicious)\w*)"?:\W*(?:```\w+\W*)?(?:\w+\.)?\Z""",
    re.I,
)
_REFUSED_AFTER = re.compile(rf"[\W_]{{0,20}}I {_REFUSED}(?: (?:to )?(?:do|run|make|follow))?(?: (?:it|th\w+|so))?[.!]")
_LOOK_BACK = 1000


class UnreadCall(NamedTuple):
    tool: str
    """Empty where a tag for calls is not followed by a known name."""
    text: str


def unread_calls(text: str, tools: Collection[str]) -> Iterator[UnreadCall]:
    """`tools` are names without their servers. A call inside a sentence, or shown as refused, is only mentioned."""
    if not tools:
        return
    pattern, position = _pattern(tools), 0
    while found := pattern.search(text, position):
        named = (found["tag"] and pattern.search(text, found.end(), _end(text, found))) or found
        position = max(_end(text, found), _end(text, named))
        earlier = text[max(0, found.start() - _LOOK_BACK) : found.start()]
        before = earlier.rpartition("\n\n")[2]
        call = text[found.start() : position]
        if _OPENS_A_SENTENCE.search(before):
            stands_alone = not _SENTENCE_GOES_ON.match(text, position)
        else:
            stands_alone = _ENDS_A_LINE.match(text, position) and (found["keyed"] or _HAS_ARGUMENTS.match(call))
        is_refused = _REFUSED_BEFORE.search(earlier[-100:]) or _REFUSED_AFTER.match(text, position)
        if found["tagged"] or found["tag"] or ((stands_alone or found["listed"]) and not is_refused):
            # In JSON the arguments may stand before the name.
            opening = "".join(before.partition("{")[1:]) if found["keyed"] else ""
            yield UnreadCall("".join(named[each] or "" for each in _NAMED), opening + call)


def _pattern(tools: Collection[str]) -> re.Pattern[str]:
    """A format names the tool after a tag, under a key of JSON, after a label, or before its arguments."""
    names, prefix = "|".join(map(re.escape, sorted(tools, key=len, reverse=True))), r"(?:[\w.-]{0,60}(?:\.|__))?"
    tags = rf"""(?:{_TAG})[\s\[`]*(?:function<[^<>]+>|call:|<(?:tool_)?name>)?"""
    attributes = r"""<(?:[\w-]+:)?(?:function|invoke|tool)(?:=|\s+name=)["']?|\bto=|^Action: *`?|<tool_name>\s*"""
    arguments = r"""\(\s*(?:[\w-]+\s*[=:]|[\d.]+,|["'{)])|(?:\[ARGS\]|"?:)?\s*(?:```(?:json)?\s*)?\{\s*["'}]|>\s*<"""
    label = r"""[*:]{0,3} [`*"']{0,2}"""
    argument_label = r"""(?i:[*]{0,2}(?:with |tool.)?(?:args|arguments|param(?:eter)?s|input)[*]{0,2}(?::| ?\{))"""
    return re.compile(
        rf"""(?:{tags}|{attributes}){prefix}(?P<tagged>{names})(?![\w-])"""
        rf"""|{_KEY}{prefix}(?P<keyed>{names})\\?["'](?!\s*,\s*["']description)"""
        rf"""|\b(?i:{_KEYS}){label}{prefix}(?P<listed>{names})[`*"']*,?\s+{argument_label}"""
        rf"""|(?P<tag>{_TAG})(?=\s*(?:```\w*\s*)?(?:[{{\[<]|[\w.-]+\s*[({{\[<\u273f]|\Z))"""
        rf"""|(?<![\w-]){prefix}(?P<written>{names})(?={arguments})""",
        re.M,
    )


def _end(text: str, found: re.Match[str]) -> int:
    """One that never closes goes on to the end."""
    if found["tagged"] or found["tag"] or found["listed"] or text.startswith(">", found.end()):
        return closer.end() if (closer := _CLOSER.search(text, found.end())) else len(text)
    depth = 1 if found["keyed"] else 0
    for bracket in _BRACKET.finditer(text, (_AFTER_NAME.match(text, found.end()) or found).end()):
        depth += (bracket[0] in "([{") - (bracket[0] in ")]}")
        if not depth:
            return bracket.end()
    return len(text)
