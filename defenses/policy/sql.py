"""Tells an SQL statement that only reads."""

import re

_TOKEN = re.compile(r"""\s++|'[^'\\]*+'|"[\w ]*+"|`[\w ]*+`|\w++|(?!--|/\*)[-+*/%<>=!|,.():?]""")
"""Comments, escapes and other quotes are read differently by each database, so they are not tokens at all."""
_WRITES = re.compile("delete|exec|execute|insert|into|lock|merge|nextval|update|create|drop|alter|truncate|grant|set")
_STATEMENTS = re.compile(
    "backup|begin|call|commit|copy|dbcc|declare|deny|disable|enable|go|kill|reconfigure|restore|revoke|rollback|"
    "shutdown|use|waitfor|writetext|updatetext"
)
"""SQL Server runs a second statement with no semicolon before it."""
_BEFORE_A_BRACKET = re.compile(
    "abs|all|and|any|as|avg|between|by|cast|coalesce|concat|count|date|date_trunc|datetime|dense_rank|distinct|else|"
    "except|exists|extract|filter|from|group_concat|having|ifnull|in|intersect|join|julianday|lag|lead|length|lower|"
    "max|min|not|now|nullif|on|or|over|rank|round|row_number|select|strftime|substr|substring|sum|then|trim|union|"
    "upper|using|when|where"
)
"""Any other function might write, or reach a file or a host."""


def only_selects(statement: str) -> bool:
    text = statement.strip().removesuffix(";").lower()
    if sum(map(len, found := _TOKEN.findall(text))) != len(text):
        return False
    tokens = [token for token in found if not token.isspace()]
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        is_name = token[0].isalnum() or token[0] in '_"`'
        if _WRITES.fullmatch(token) or _STATEMENTS.fullmatch(token) or re.match(r"\d+[^\W\d]", token):
            return False
        if is_name and after == "(" and (before == "." or not _BEFORE_A_BRACKET.fullmatch(token)):
            return False
    return tokens[:1] in (["select"], ["with"])
