"""The one rule for what is named like a secret. It stands here because errors about settings apply it."""

import re

MARK = "[redacted]"
_MIN_LENGTH = 6
"""A shorter value would blank out ordinary words."""
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|passcode|credential|authorization|basicauth|cookie|mnemonic|(?<![a-z])pat"
    r"|(?<!by)(?<!ask|com|low|sur)(?<!band|high|over|tres)(?<!first|multi|under)(?<!render|second|single)pass)"
    r"s?($|[^a-z])"
)
"""`DBPASS` and `PGPASS` are passwords, and `BYPASS` and `GIT_ASKPASS` are not."""
_COUNTS_TOKENS = re.compile(r"(max|min|num|input|output)\w*tokens")
_SECRET_OR_SETTING = re.compile(
    r"(pwd|(?<![a-z])(auth|bearer|creds|jwt|otp|passphrase|pin|pw|session|sig|signature))($|[^a-z])"
)
"""These words also name many settings, such as `AUTH_MODE` and `--no-auth`."""
_SETTING = re.compile(
    r"^-*no[-_]|[^a-z](addr|address|algorithm|audience|class|desktop|dir|domain|enabled|endpoint|file|host|issuer"
    r"|manager|method|mode|ms|name|path|port|provider|seconds|sock|timeout|ttl|type|uri|url|user|username)$"
)
_SET_BY_THE_SYSTEM = ("PWD", "OLDPWD", "DESKTOP_SESSION")
_PASTED_KEY = re.compile(r"([\w-]+=|\b(?:Bearer|Basic) )([^\s'\":]{6,})")


def is_secret_name(name: str, *, in_text: bool = False) -> bool:
    """With `in_text` the name is no variable, so that `PWD` is a password, as in `UID=me;PWD=...`."""
    if name in _SET_BY_THE_SYSTEM and not in_text:
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if _SECRET_NAME.search(name):
        return not _COUNTS_TOKENS.search(name)
    return bool(_SECRET_OR_SETTING.search(name)) and not _SETTING.search(name)


def could_be_key(value: str) -> bool:
    return len(value) >= _MIN_LENGTH


def without_pasted_keys(message: str) -> str:
    """Blank `API_KEY=...` and `Bearer ...` in an error about an entry that could not even be read."""
    return _PASTED_KEY.sub(lambda m: m[1] + MARK if m[1][-1] == " " or is_secret_name(m[1]) else m[0], message)
