"""Finds the user's own data in a server's command line, where a hijacked agent could reach it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .placeholders import from_environment

_WORKDIR = "${WORKDIR}"
_LAUNCHER = re.compile(r"python[\d.]*t?|uvx?|pipx|poetry|node|np[mx]|pnpm|yarn|bunx?|deno|tsx|java|dotnet|go|cargo")
_SUBCOMMANDS = ("run", "tool", "exec", "dlx")
_LAUNCHER_FLAG = re.compile(
    r"-[CpWX]|-cp|-classpath|--(directory|project|from|python|package|prefix|cwd|manifest-path|with[\w-]*)"
)
"""A flag of a launcher whose value, the next word, is about the program."""
_CODE = re.compile(r"\.(py[cz]?|[cm]?[jt]s|sh|rb|php|pl|jar|dll|so|whl)$")
_CODE_VARIABLE = re.compile(
    r"(PYTHON|NODE_|CLASS|GO|GEM_|(DY)?LD_LIBRARY_)?PATH|(PYTHON|JAVA_)HOME|VIRTUAL_ENV|CONDA_PREFIX|(UV|PIP|NPM)_\w+"
    r"|SSL_CERT_(FILE|DIR)|\w+_CA_(BUNDLE|CERTS)|TMPDIR|\w*PROXY",
    re.IGNORECASE,
)
_DATABASE = re.compile(r"\b(?:postgres(?:ql)?|mysql|mariadb|mssql|mongodb|rediss?|amqps?|neo4j|bolt|s3|gs)[+\w]*://")
_FILE_ADDRESS = re.compile(r"file://|sqlite[\w+]*:///")
_WEB_ADDRESS = re.compile(r"\w+://\S*")


def real_data(command: str, args: Sequence[str], env: Mapping[str, str], cwd: Path | None) -> str | None:
    """Say what existing data outside WORKDIR an entry names. `cwd` is None when the server starts in WORKDIR.

    The program, its script and its libraries are no data.
    """
    values = [value for name, value in env.items() if not _CODE_VARIABLE.fullmatch(name)]
    for text in map(from_environment, (*_own_arguments(from_environment(command), args), *values)):
        if database := _DATABASE.search(text):
            return f"a {database[0]} address"
        for name in _paths_in(text):
            if name.startswith(_WORKDIR) and not os.path.normpath(name).startswith(_WORKDIR):
                return name
            path = Path(cwd or _WORKDIR, os.path.expanduser(name))  # noqa: PTH111 (never raises)
            if os.path.isdir(path) or (os.path.isfile(path) and not _is_code(path)):  # noqa: PTH112, PTH113 (never raise)
                return str(path)
    return None


def _own_arguments(command: str, args: Sequence[str]) -> list[str]:
    """Leave out a launcher's words, up to and including the program that it starts."""
    words = (word for word in args if word not in _SUBCOMMANDS)
    for word in words if _LAUNCHER.fullmatch(Path(command).name) else ():
        if _LAUNCHER_FLAG.fullmatch(word):
            next(words, None)
        elif not word.startswith("-"):
            break
    return list(words)


def _paths_in(text: str) -> Iterator[str]:
    """The whole, the value of `--flag=`, and what is plainly a path in a list, a mount, JSON or a line for a shell."""
    text = _WEB_ADDRESS.sub("", _FILE_ADDRESS.sub("", text))
    yield from filter(None, (text, text.partition("=")[2]))
    yield from (word for word in re.split(r"""[\s:;,="'?]""", text) if "/" in word and word.strip("/"))


def _is_code(path: Path) -> bool:
    return bool(_CODE.search(path.name)) or (not path.suffix and os.access(path, os.X_OK))
