"""OAuth for a remote server. The MCP SDK runs the protocol, and keeps the tokens in a file that processes share."""

import asyncio
import os
import sys
from collections import deque
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from shlex import quote

import httpx2
from mcp.client import oauth as sdk

from .._core import ServerError, describe, digest, route
from ..scenario import Auth, ServerSpec, check_address
from ..text import Redactor, visible
from .http import sent_token

_STILL_BLANKED = 16
"""Tokens are renewed for as long as a gateway runs, and the early ones expired long ago."""
_IN_OUR_WORDS = {
    "insecure_server_url": "OAuth needs an https address, unless the server is on loopback",
    "resource_mismatch": "its OAuth metadata names another resource than its address. Give that as auth.resource",
}


def state_folder() -> Path:
    """Not by XDG_STATE_HOME, which a desktop client does not hand to the gateway that it starts."""
    return Path(os.environ.get("TILTYARD_STATE") or Path.home() / ".local/state/tiltyard").expanduser()


class OAuth:
    """One server's tokens, for a run. Only `sign_in` waits for a person."""

    def __init__(self, name: str, spec: ServerSpec, redactor: Redactor) -> None:
        """`spec` has its placeholders expanded, and `redactor` is taught each token."""
        self._name, self._spec, self._url, self._redactor = name, spec, spec.url or "", redactor
        self._settings = _settings(spec.auth or Auth())
        self._tokens: sdk.Tokens | None = None
        self._taught: deque[str] = deque()
        self._challenge: sdk.Challenge | None = None
        self._renewing = asyncio.Lock()
        self._may_have_some = True
        self.needs_sign_in = False

    @cached_property
    def _user(self) -> sdk.UserAuth:
        auth = self._spec.auth or Auth()
        # Tokens that need no person are simply fetched again.
        store = (
            sdk.InMemoryOAuthStore()
            if self._settings.grant
            else sdk.FileOAuthStore(state_folder(), encryption_key=None)
        )
        app = sdk.OAuthApp(
            "Tiltyard",
            store=store,
            server_settings={self._url: self._settings},
            http_client_factory=lambda: httpx2.AsyncClient(transport=_Routed(), trust_env=False),
        )
        # An entry that asks for fewer rights must not be given the tokens of one that asked for more.
        rights = digest(auth.issuer, auth.client_id, auth.resource, sorted(self._settings.scopes or ()))
        return app.auth(self._url, user_id="local", account=rights)

    async def get(self, refusal: httpx2.Response | None = None) -> str | None:
        """Return None while the server has neither asked for a token nor been signed in to."""
        if refusal or self._may_have_some or (self._tokens and self._tokens.expires_soon):
            async with self._renewing:
                try:
                    await self._renew(refusal)
                except sdk.OAuthError as error:
                    self.needs_sign_in = isinstance(error, sdk.AuthorizationRequiredError) and not self._settings.grant
                    raise self._error(error) from None
        return self._tokens and self._tokens.access_token

    async def sign_in(self) -> None:
        """Have the user sign in with a browser, and store the tokens. Raises `ServerError`."""
        print(visible(f'Signing in to the server "{self._name}".'), file=sys.stderr, flush=True)
        self.needs_sign_in, self._may_have_some = False, True
        try:
            await sdk.authorize_in_browser(self._user, self._challenge)
        except sdk.OAuthError as error:
            raise self._error(error) from None

    async def find_issuer(self) -> str:
        """Return the issuer that the server names. Raises `ServerError`."""
        try:
            return (await self._user.discover()).authorization_server.issuer
        except sdk.OAuthError as error:
            raise self._error(error) from None

    async def sign_out(self) -> bool | None:
        """Delete the stored tokens. Return whether their issuer revoked them, or None if there were none."""
        try:
            return await self._user.delete_tokens() if await self._stored() else None
        except sdk.OAuthError as error:
            raise self._error(error) from None

    async def _renew(self, refusal: httpx2.Response | None) -> None:
        if refusal:
            self._challenge = sdk.Challenge.from_response(refusal, self._url)
        if self._settings.grant or await self._stored():
            rejected, challenge = (sent_token(refusal), self._challenge) if refusal else (None, None)
            await self._user.get_access_token(rejected_token=rejected, challenge=challenge)
            self._hold(await self._user.get_tokens())
        elif refusal or self._spec.auth or self._tokens:
            raise sdk.AuthorizationRequiredError
        self._may_have_some = self.needs_sign_in = False

    async def _stored(self) -> bool:
        """A server that needs no sign-in leaves no file behind, and works without a home folder."""
        return os.access(state_folder(), os.W_OK) and await self._user.get_tokens() is not None

    def _hold(self, tokens: sdk.Tokens | None) -> None:
        self._tokens = tokens or self._tokens
        secrets = (
            [tokens.access_token, tokens.refresh_token, tokens.client and tokens.client.client_secret] if tokens else []
        )
        for secret in filter(None, secrets):
            if secret in self._taught:
                self._taught.remove(secret)
            else:
                self._redactor.add([secret])
            self._taught.append(secret)
        while len(self._taught) > _STILL_BLANKED:
            self._redactor.discard(self._taught.popleft())

    def _error(self, error: sdk.OAuthError) -> ServerError:
        if self.needs_sign_in:
            file = self._spec.where("auth" if self._spec.auth else "url").file
            words = f"{quote(str(file))} {quote(self._name)}" if file else "URL"
            return ServerError(
                f"it needs a sign-in. Run: tiltyard login {words}\n"
                "Where nobody can use a browser, or the server takes a fixed key, give its entry auth or headers."
            )
        if isinstance(error, sdk.PreRegistrationRequiredError):
            return ServerError(
                f"{error.issuer} lets no client register itself. If the server takes a fixed key, give it under "
                "headers. Otherwise register a client, and give its issuer, client_id and redirect_uri under auth."
            )
        if error.reason == "store_failed":
            return ServerError(
                f"the tokens in {state_folder()} cannot be used: {describe(error.__cause__ or error)}. "
                "Delete that folder and sign in again, or name another with TILTYARD_STATE."
            )
        details = [str(error), error.__cause__ and describe(error.__cause__), error.description]
        return ServerError(f"OAuth failed: {_IN_OUR_WORDS.get(error.reason) or ': '.join(filter(None, details))}.")


def _settings(auth: Auth) -> sdk.ServerSettings:
    for key in ("issuer", "redirect_uri"):
        if (address := getattr(auth, key)) is not None:
            check_address(address, auth.where(key))
    client = None
    if auth.issuer and auth.client_id:
        client = sdk.RegisteredClient(issuer=auth.issuer, client_id=auth.client_id, client_secret=auth.client_secret)
    is_unattended, scopes = auth.grant == "client_credentials", " ".join(auth.scopes).split()
    try:
        return sdk.ServerSettings(
            client=client,
            issuer=auth.issuer,
            resource=auth.resource,
            grant=sdk.client_credentials if is_unattended else None,
            scopes=scopes if scopes or is_unattended else None,
            redirect_uri=auth.redirect_uri,
            # With its issuer named, a code cannot come from any other.
            allow_fixed_redirect_uri=bool(auth.issuer),
        )
    except ValueError as error:
        raise auth.where().error(f"{str(error).replace('=', '', 1)}.") from None


class _Routed(httpx2.AsyncBaseTransport):
    """The issuer is on another host than the server, so it may need another proxy, and its certificate a check."""

    def __init__(self) -> None:
        self._open = AsyncExitStack()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        transport = await self._open.enter_async_context(httpx2.AsyncHTTPTransport(**route(str(request.url))))
        return await transport.handle_async_request(request)

    async def aclose(self) -> None:
        await self._open.aclose()
