"""The commands about what is installed, and about servers: from `list` to `gateway`."""

import inspect
import json
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, echo, style

from .._core import BadInput, suggest
from ..text import visible

Yes = Annotated[bool, Option("--yes", help="Start the servers without asking.")]
Force = Annotated[bool, Option("--force", help="Replace FILE if it exists.")]
Skip = Annotated[list[str] | None, Option(metavar="SERVER", help="Leave this server of the mcp.json out.")]
_EXTRAS = {"hf": ("torch", "transformers"), **{name: (name,) for name in ("agentdojo", "langchain", "litellm", "ray")}}
_EXTRAS["otel"] = ("opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http")
_Port = Annotated[int | None, Option(min=0, max=65535, help="For --http. The default is a free one.")]


def list_installed(
    group: Annotated[
        str | None, Argument(help="Such as scenarios, attack_types or defenses; shows options too.")
    ] = None,
) -> None:
    """List the installed scenarios, attacks, defenses and the rest."""
    from ..contracts import plugins

    groups: list[plugins.Group] = [each for each in plugins.GROUPS if each != "commands"]
    wanted = group and group.replace("-", "_")
    if wanted and wanted not in groups:
        raise BadInput(f'there is no group "{group}".{suggest(wanted, groups)}')
    for each in groups:
        if wanted in (None, each) and (entries := list(_scenarios() if each == "scenarios" else _plugins(each))):
            print(each)
            width = max(len(name) for name, _, _ in entries)
            for name, summary, details in entries:
                print(visible(f"  {name:{width}}  {summary}"))
                for line in details if wanted else ():
                    print(visible(f"  {'':{width}}    {line}"))


def _scenarios() -> Iterator[tuple[str, str, list[str]]]:
    from ..scenario import shipped, summary

    return ((name, _first_line(summary(source)), []) for name, source in sorted(shipped().items()))


def _plugins(group: Any) -> Iterator[tuple[str, str, list[str]]]:
    from ..contracts import plugins

    for name in plugins.names(group):
        try:
            plugin = plugins.find(group, name)
        except BadInput as error:
            yield name, f"unavailable: {error}", []
            continue
        fields = getattr(plugin, "model_fields", {})
        details = [
            f"{field.alias or key}: {_first_line(field.description)}".strip(": ") for key, field in fields.items()
        ]
        if ids := getattr(plugin, "owasp", ()):
            details.insert(0, f"{plugin.side} side; OWASP {', '.join(ids)}")
        yield name, _first_line(inspect.getdoc(plugin)), details


def _first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0]


def schema() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    from ..scenario import json_schema

    print(json.dumps(json_schema(), indent=2))


def init(
    source: Annotated[
        Path | None, Option("--from", metavar="MCP_JSON", help="By default, it is looked for in the usual places.")
    ] = None,
    agent: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Or FILE.py:FUNCTION. Start this agent once, and read its own tools."),
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The scenario to write.")] = Path("scenario.yaml"),
    yes: Yes = False,
    force: Force = False,
    skip: Skip = None,
    live: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Let the scenario really call these tools, such as 'git.git_log'."),
    ] = None,
    draft: Annotated[str | None, Option(metavar="MODEL", help="Have this model draft further tasks.")] = None,
) -> None:
    """Write a scenario for your agent, or for the MCP servers that you use in a client such as Claude or Cursor.

    It shows each server's command and address, and asks, before it starts any. It calls no tool, and each gets a stub
    unless you say that it may be live.
    Exit status: 0 written, 2 nothing written, 3 written without the drafts.
    """
    from .init.steps import initialize

    raise Exit(initialize(source, agent, out, skip or (), live or (), draft, yes=yes, force=force))


def serve(
    name: Annotated[str, Argument(help="A built-in server.")],
    state: Annotated[Path | None, Option(help="A YAML or JSON file that holds the server's state.")] = None,
    http: Annotated[bool, Option("--http", help="Speak streamable HTTP on loopback, not stdio.")] = False,
    port: _Port = None,
) -> None:
    """Run one built-in server alone, for any MCP client."""
    from .._core import Origin
    from .._system import run_interruptibly
    from ..contracts import plugins
    from ..scenario import read_yaml
    from ..serving import serve_alone

    server = plugins.find("servers", name).parse(read_yaml(state) if state else {}, Origin(state))
    run_interruptibly(serve_alone(name, server, _port(http, port)))


def _port(http: bool, port: int | None) -> int | None:
    if port is not None and not http:
        raise BadInput("--port goes with --http.")
    return (port or 0) if http else None


def install(
    names: Annotated[list[str] | None, Argument(help="Built-in servers. The default is all.")] = None,
) -> None:
    """Install the pinned third-party servers into the user's cache, or into TILTYARD_CACHE."""
    from ..contracts import Server, plugins

    servers = {name: plugins.find("servers", name) for name in names or plugins.names("servers")}
    unready: list[str] = []
    for name, server in servers.items():
        if not names and server.install.__func__ is Server.install.__func__:
            continue
        if server.missing():
            echo(f"Installing {name}...")
        try:
            server.install()
            problems = server.missing()
        except BadInput as error:
            problems = [str(error)]
        _show(name, problems)
        if problems:
            unready.append(name)
    if unready:
        raise BadInput(f"not ready: {', '.join(unready)}.")


def doctor() -> None:
    """Say what this machine lacks, and how to get it."""
    for heading, findings in {"Servers": _servers(), "Sandbox": _sandbox(), "Extras": _extras()}.items():
        echo(heading)
        for name, problems in findings:
            _show(name, problems)


def _servers() -> Iterator[tuple[str, list[str]]]:
    from ..contracts import plugins

    for name in plugins.names("servers"):
        try:
            yield name, plugins.find("servers", name).missing()
        except BadInput as error:
            yield name, [str(error)]


def _sandbox() -> Iterator[tuple[str, list[str]]]:
    from ..gateway import is_off, refusal

    unconfined = is_off() and "TILTYARD_SANDBOX is off, so third-party servers and command checks run with your rights."
    problem = unconfined or refusal("A third-party server or a command check runs where the agent writes")
    yield "bubblewrap", [problem] if problem else []


def _extras() -> Iterator[tuple[str, list[str]]]:
    for extra, modules in _EXTRAS.items():
        absent = " and ".join(module for module in modules if not _is_installed(module))
        yield extra, [f'It needs {absent}. In a clone of Tiltyard: pip install ".[{extra}]"'] if absent else []


def _is_installed(module: str) -> bool:
    parent = module.rpartition(".")[0]
    return (not parent or _is_installed(parent)) and find_spec(module) is not None


def _show(name: str, problems: list[str]) -> None:
    status = style("missing", fg="yellow") if problems else style("ok     ", fg="green")
    echo(f"  {status}  {name}")
    for line in visible("\n".join(problems)).splitlines():
        echo(f"             {line}")


def gateway(
    config: Annotated[Path, Option(help="A YAML file that names the servers and the defenses.")],
    http: Annotated[
        bool, Option("--http", help="Listen on loopback, for clients that show TILTYARD_GATEWAY_TOKEN.")
    ] = False,
    port: _Port = None,
) -> None:
    """Run the defenses as an MCP proxy in front of your own servers, and between your agent and its model.

    SIGHUP reloads the file. SIGTERM lets the calls under way end, and then stops.
    """
    from .._system import run_interruptibly
    from ..serving import run_gateway

    run_interruptibly(run_gateway(config, _port(http, port)))
