"""`tiltyard login` and `tiltyard logout`. Every command loads this module, so its imports wait until it runs."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from .._core import BadInput, ServerError, suggest

if TYPE_CHECKING:
    from ..gateway import OAuth
    from ..scenario import ServerSpec

_Source = Annotated[str, Argument(metavar="SOURCE", help="A scenario, a gateway's file, an mcp.json or a URL.")]
_Server = Annotated[str | None, Argument(help="Its name in that file. It may be left out if only one has a url.")]


def login(source: _Source, server: _Server = None) -> None:
    """Sign in to a remote server with a browser, and keep its tokens for later runs and gateways."""
    from .._system import run_interruptibly
    from ..gateway import state_folder

    with _oauth_of(source, server) as oauth:
        run_interruptibly(oauth.sign_in())
    print(f"Signed in. The tokens are in {state_folder()}, and tiltyard logout removes them.")


def logout(source: _Source, server: _Server = None) -> None:
    """Delete a remote server's stored tokens, and ask their issuer to revoke them."""
    from .._system import run_interruptibly

    with _oauth_of(source, server) as oauth:
        was_revoked = run_interruptibly(oauth.sign_out())
    if was_revoked is None:
        print("No tokens are stored for this server.")
    else:
        print(
            "The tokens were deleted" + (" and revoked." if was_revoked else ", but their issuer did not revoke them.")
        )


@contextmanager
def _oauth_of(source: str, name: str | None) -> Generator["OAuth"]:
    from ..gateway import OAuth, redactor_of
    from ..scenario import check_address

    remote = {each: spec for each, spec in _servers(source, name).items() if spec.url}
    if not remote:
        raise BadInput(f"{source} has no server with a url.")
    if name is None and len(remote) > 1:
        raise BadInput(f"{source} has several servers with a url. Name one of: {', '.join(remote)}.")
    if (name := name or next(iter(remote))) not in remote:
        raise BadInput(f'{source} has no server "{name}" with a url.{suggest(name, remote)}')
    spec, redactor = _filled(remote[name]), redactor_of([remote[name]])
    if spec.has_own_login or (spec.auth and (spec.auth.token_command or spec.auth.grant == "client_credentials")):
        raise spec.where().error("this entry has credentials of its own, so nobody signs in to it.")
    check_address(spec.url or "", spec.where("url"))
    try:
        yield OAuth(name, spec, redactor)
    except ServerError as error:
        raise BadInput(redactor.text(f'server "{name}": {error}')) from None


def _servers(source: str, wanted: str | None) -> dict[str, "ServerSpec"]:
    from urllib.parse import urlsplit

    from .._core import Block, Origin
    from ..scenario import ServerSpec, locate, parse_servers, read_keys
    from .init.clients import is_client_config, read_config
    from .init.terminal import find_issuer

    if source.startswith(("http://", "https://")):
        return {urlsplit(source).hostname or "": ServerSpec.parse({"url": source}, Origin(path="SOURCE"))}
    if is_client_config(Path(source)):
        config = read_config(Path(source))
        for name in config.servers.keys() & [wanted] if wanted else config.servers:
            find_issuer(config, name, yes=False)
        return {name: config.spec(name) for name in config.servers}
    entries = read_keys(locate(source), []).get("servers")
    return parse_servers(entries) if isinstance(entries, Block) else {}


def _filled(spec: "ServerSpec") -> "ServerSpec":
    """Only the variables that a sign-in uses need be set."""
    from .._core import map_text
    from ..scenario import from_environment, variables_in

    used = {"url": spec.url, "auth": spec.auth}
    for name in variables_in(used):
        if name not in os.environ:
            raise spec.where().error(f"the environment variable {name} is not set.")
    return spec.model_copy(update=map_text(used, from_environment))
