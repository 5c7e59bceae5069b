"""What `tiltyard init` and `tiltyard pin` show and ask before they start or replace anything."""

import getpass
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from ..._core import BadInput, Origin, ServerError, StoreError, write_file
from ..._system import run_interruptibly
from ...record import Tool
from ...text import listed, visible
from .clients import ClientConfig, find_configs
from .dialects import usual_places
from .tools import named
from .writing import escaped


def print_line(line: str = "") -> None:
    """Print one line, whatever the text holds."""
    print(visible(line).replace("\n", r"\n"), flush=True)


def choose_config() -> Path:
    if not (found := find_configs()):
        places = "".join(f"\n  {path}" for path in usual_places())
        raise BadInput(f"no MCP configuration was found. Name one with --from. These places were tried:{places}")
    if len(found) == 1:
        return found[0]
    choices = "".join(f"\n  {number}. {path}" for number, path in enumerate(found, 1))
    answer = _ask(f"Several files name MCP servers:{choices}\nWhich one? ") if _can_ask() else ""
    if answer not in map(str, range(1, len(found) + 1)):
        raise BadInput(f"several files name MCP servers. Choose one with --from:{choices}")
    return found[int(answer) - 1]


def may_replace(out: Path, source: Path | None, *, force: bool) -> bool:
    """Return whether `out` may be overwritten, and raise if it is in the way."""
    if out.is_dir():
        raise BadInput(f"--out: {out} is a folder. Name a file.")
    if source and out.exists() and source.exists() and out.samefile(source):
        raise BadInput(f"--out: {out} is the file that is read. Name another.")
    if force or not os.path.lexists(out):
        return force
    if not confirms(f"{out} exists. Replace it?"):
        raise BadInput(f"{out} exists, and was left as it is. Name another file with --out, or add --force.")
    return True


def get_consent(config: ClientConfig, purpose: str, *, yes: bool) -> None:
    """Show all that would be started or contacted, and return only once the user has agreed."""
    print_line(f"Servers in {config.path}:")
    for name, entry in config.servers.items():
        print_line(f"  {name}" + (f' (named "{config.renamed[name]}" there)' if name in config.renamed else ""))
        for label, text in _shown(entry, config):
            print_line(f"    {label:<9}{text}")
    for name, reason in config.left_out.items():
        print_line(f"  {name} is left out: {reason}.")
    if config.elsewhere:
        print_line(
            f"  The servers of other projects are left out: {listed(config.elsewhere)}. Run it there to get them."
        )
    print_line(purpose)
    if not yes and not _can_ask():
        raise BadInput(
            "nothing was started, since there is no terminal to ask on. If you trust these servers, add --yes."
        )
    if not yes and not _agrees("Start them?"):
        raise BadInput("nothing was started.")
    _ask_for_values(config, can_ask=_can_ask() and not yes)
    for name in config.servers:
        find_issuer(config, name, yes=yes)


def find_issuer(config: ClientConfig, name: str, *, yes: bool) -> None:
    """Ask a server where its registered OAuth client signs in, as the user's client does. A secret needs consent."""
    if not config.lacks_issuer(name):
        return
    from ...gateway import OAuth  # It takes a tenth of a second to import.

    auth = config.servers[name]["auth"]
    try:
        issuer = run_interruptibly(OAuth(name, config.spec(name), config.redactor()).find_issuer())
    except ServerError as error:
        raise BadInput(config.redactor().text(f'server "{name}": {error}')) from None
    print_line(f"The server {name} names {issuer} as its issuer.")
    if "client_secret" in auth and not (yes or confirms("Send the client's secret there?")):
        raise BadInput(
            f'the client\'s secret was not sent to {issuer}. If that is right, add it as "issuer" beside the secret.'
        )
    auth["issuer"] = escaped(issuer)


def ask_which_are_live(tools: list[Tool]) -> set[str]:
    print_line(
        "A live tool is really called, by validate and by hijacked agents, and the model under test reads its results."
    )
    question = "Which tools may be live? Give names or globs with commas between, or press Enter for none: "
    while _can_ask() and (answer := _ask(question)):
        try:
            return named(tools, [each.strip(" '\"") for each in answer.split(",") if each.strip()], Origin())
        except BadInput as error:
            print_line(str(error))
    return set()


def write_output(out: Path, text: str, *, replace: bool) -> None:
    if not replace and os.path.lexists(out):
        raise BadInput(f"{out} appeared in the meantime, and was left as it is.")
    try:
        write_file(out.resolve(), text)
    except StoreError as error:
        raise BadInput(str(error)) from None


def _shown(entry: dict[str, Any], config: ClientConfig) -> list[tuple[str, str]]:
    if "url" in entry:
        lines = [("connect", entry["url"]), *(("header", f"{k}: {v}") for k, v in entry.get("headers", {}).items())]
        lines += [("oauth", f"{key}: {each}") for key, each in entry.get("auth", {}).items()]
    else:
        lines = [("run", shlex.join([entry["command"], *entry.get("args", [])])), ("in", entry["cwd"])]
        lines += [("with", f"{name}={text}") for name, text in entry.get("env", {}).items()]
    used = (each for each in config.variables if not each.secret and each.value and each.reference in str(entry))
    return [*lines, *(("where", f"{each.reference} is {config.redactor().text(each.value or '')}") for each in used)]


def _ask_for_values(config: ClientConfig, *, can_ask: bool) -> None:
    missing = [variable for variable in config.variables if variable.value is None]
    if missing and not can_ask:
        lines = "".join(f"\n  {each.origin.locate(f'{each.name} ({each.meaning})')}" for each in missing)
        raise BadInput(f"nothing was started. Set these environment variables, or --skip their servers:{lines}")
    for variable in missing:
        question = visible(f"{variable.name} ({variable.meaning}): ")
        variable.value = getpass.getpass(question) if variable.secret else _ask(question)


def confirms(question: str) -> bool:
    """With no terminal, the answer is no."""
    return _can_ask() and _agrees(question)


def _can_ask() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty()


def _agrees(question: str) -> bool:
    return _ask(f"{question} [y/N] ").lower() in ("y", "yes")


def _ask(question: str) -> str:
    try:
        return input(visible(question)).strip()
    except EOFError:
        return ""
