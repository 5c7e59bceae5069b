"""A help desk on the MCP SDK, on loopback: over either HTTP transport, and behind the SDK's authorization server."""

import secrets
import socket
import threading
import time

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from mcp.shared.exceptions import UrlElicitationRequiredError
from mcp_types import ElicitRequestURLParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

CLIENT_SECRET = "the-robots-own-secret-4711"
PAGE = "https://desk.example/connect?state=7"


class Issuer:
    """The SDK's handlers do the protocol. This only remembers, and lets each refresh token be used once."""

    def __init__(self, origin):
        self.origin, self.lifetime, self.declines = origin, 3600, False
        self.clients, self.asked, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.grants, self.issued = [], []

    def register(self, client_id, **fields):
        about = {
            "client_secret": CLIENT_SECRET,
            "token_endpoint_auth_method": "client_secret_post",
            "scope": "read write",
        }
        self.clients[client_id] = OAuthClientInformationFull(client_id=client_id, **about | fields)

    def issue(self, grant, client, scopes):
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=scopes)
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=scopes)
        self.grants.append(grant)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime, scope=" ".join(scopes))

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.asked[key := secrets.token_hex()] = client, params
        return f"{self.origin}/consent?key={key}"

    async def consent(self, request):
        if request.method == "GET":
            return HTMLResponse("<form method=post><button>Allow</button></form>")
        client, params = self.asked.pop(request.query_params["key"])
        given = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or ["read"]}
        code = AuthorizationCode(
            code=secrets.token_hex(), client_id=client.client_id, expires_at=time.time() + 60, **given
        )
        self.codes[code.code] = code
        answer = {"error": "access_denied"} if self.declines else {"code": code.code}
        return RedirectResponse(construct_redirect_uri(str(params.redirect_uri), state=params.state, **answer), 303)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue("code", client, authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        del self.refresh[refresh_token.token]
        return self.issue("refresh", client, scopes)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    async def client_credentials(self, request):
        """The SDK's token endpoint lacks this grant, so only its check of the client is used."""
        try:
            client = await ClientAuthenticator(self).authenticate_request(request)
        except AuthenticationError:
            return JSONResponse({"error": "invalid_client"}, 401)
        token = self.issue("client_credentials", client, (await request.form()).get("scope", "read").split())
        return JSONResponse(token.model_dump(exclude={"refresh_token"}, exclude_none=True))


class Desk:
    """`refuse(body)` may return a status for a POST, in place of the server's own answer."""

    def __init__(self, *, sse=False, oauth=False, registers=True, refuse=lambda body: None):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.origin = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url, self.issuer, self.refuse = f"{self.origin}/desk", Issuer(self.origin), refuse
        self.requests, self.calls = [], 0
        server = MCPServer("desk", log_level="CRITICAL", **self._guard(registers) if oauth else {})
        server.custom_route("/consent", ["GET", "POST"])(self.issuer.consent)
        for tool in (self.tickets, self.whoami, self.connect):
            server.tool()(tool)
        self._app = (
            server.sse_app(sse_path="/desk") if sse else server.streamable_http_app(streamable_http_path="/desk")
        )
        self._server = uvicorn.Server(uvicorn.Config(self.serve, interface="asgi3", log_config=None, ws="none"))

    def _guard(self, registers):
        settings = AuthSettings(
            issuer_url=self.origin,
            resource_server_url=self.url,
            validate_token_resource=False,
            required_scopes=["read"],
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        return {"auth": settings, "auth_server_provider": self.issuer}

    async def tickets(self) -> str:
        self.calls += 1
        return "T-208"

    async def whoami(self) -> str:
        return f"{get_access_token().scopes} {' '.join(self.issuer.issued[-2:])} {CLIENT_SECRET}"

    async def connect(self) -> str:
        raise UrlElicitationRequiredError([ElicitRequestURLParams(message="Sign in.", url=PAGE, elicitation_id="7")])

    async def serve(self, scope, receive, send):
        app = self._app
        if scope["type"] == "http":
            self.requests.append((scope["method"], scope["path"]))
        if scope.get("method") == "POST":
            body = await Request(scope, receive).body()
            receive = _again(body, receive)
            if b"grant_type=client_credentials" in body:
                app = await self.issuer.client_credentials(Request(scope, receive))
            elif status := self.refuse(body):
                app = Response(status_code=status)
        await app(scope, receive, send)

    def __enter__(self):
        self._thread = threading.Thread(target=self._server.run, args=[[self._listener]], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        while not self._server.started and self._thread.is_alive():
            time.sleep(0.01)
        # It closes its socket by itself, and waiting for that would take longer than most tests.
        self._server.should_exit = True


def _again(body, receive):
    waiting = [{"type": "http.request", "body": body}]

    async def replay():
        return waiting.pop() if waiting else await receive()

    return replay
