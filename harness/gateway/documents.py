"""Resources and prompts. What a server says in them crosses the defenses' result hook."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import mcp_types as mcp
from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp.shared.uri_template import UriTemplate
from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from ..record import CallEvent, ResponseEvent, ResultEvent, ToolCall, ToolResult
from .cutting import cut, decoded
from .gateway import Gateway

Entry = dict[str, Any]
_LISTS: dict[str, tuple[str, Callable[..., Awaitable[Any]]]] = {
    "resources/list": ("resources", Client.list_resources),
    "resources/templates/list": ("resource_templates", Client.list_resource_templates),
    "prompts/list": ("prompts", Client.list_prompts),
}
_RESULTS: dict[str, type[mcp.Result]] = dict(
    zip(_LISTS, (mcp.ListResourcesResult, mcp.ListResourceTemplatesResult, mcp.ListPromptsResult), strict=True)
)
_WORDS = ("name", "title", "description")


class Documents:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._upstream, self._session = gateway, gateway.upstream, gateway.session

    async def list(self, method: str) -> mcp.Result:
        entries: list[Entry] = []
        async for server, entry in self._listed(method):
            if method == "prompts/list":
                entry["name"] = self._prefix(server) + entry["name"]
            given = ToolResult.of(_words(entry))
            shown = await self._screened(ToolCall(id=method, tool=f"{server}.{method}"), given)
            if not shown.is_error:
                entries.append(entry if shown == given else _described_as(entry, shown.text))
        return _RESULTS[method].model_validate({to_camel(_LISTS[method][0]): entries})

    async def read(self, call_id: str, params: mcp.ReadResourceRequestParams) -> mcp.ReadResourceResult:
        uri = params.uri
        call = ToolCall(id=call_id, tool=f"{await self._holder(uri)}.resources/read", args={"uri": uri})
        answer = await self._fetch(call, lambda client: client.read_resource(uri))
        blocks = [{"type": "resource", "resource": each} for each in answer["contents"]]
        shown = await self._delivered(call, ToolResult(content=blocks))
        texts = ({"uri": uri, "text": ToolResult(content=[block]).text} for block in shown.content)
        contents = [block.get("resource") or text for block, text in zip(shown.content, texts, strict=True)]
        return mcp.ReadResourceResult.model_validate({"contents": contents})

    async def prompt(self, call_id: str, params: mcp.GetPromptRequestParams) -> mcp.GetPromptResult:
        name, arguments = params.name, params.arguments
        servers = [each for each in self._upstream.offering("prompts/get") if name.startswith(self._prefix(each))]
        if not servers:
            raise MCPError(mcp.INVALID_PARAMS, f'There is no prompt "{name}".')
        server = max(servers, key=len)
        own = name.removeprefix(self._prefix(server))
        call = ToolCall(id=call_id, tool=f"{server}.prompts/get", args={"name": own, "arguments": arguments or {}})
        answer, messages = await self._fetch(call, lambda client: client.get_prompt(own, arguments)), []
        for message in answer["messages"]:
            shown = await self._delivered(call, ToolResult(content=[message["content"]]))
            messages += [{"role": message["role"], "content": block} for block in shown.content]
        return mcp.GetPromptResult.model_validate({"messages": messages})

    def _prefix(self, server: str) -> str:
        return f"{server}__" if len(self._upstream.offering("prompts/get")) > 1 else ""

    async def _listed(self, method: str) -> AsyncIterator[tuple[str, Entry]]:
        for server, link in self._upstream.offering(method).items():
            for entry in await link.connection.list_all(*_LISTS[method]):
                yield server, link.connection.blanker.apply(_plain(entry))

    async def _holder(self, uri: str) -> str:
        """An address goes to one server only, since it may itself be private."""
        able = self._upstream.offering("resources/read")
        if len(able) == 1:
            return next(iter(able))
        for method in ("resources/list", "resources/templates/list"):
            claims = [server async for server, entry in self._listed(method) if server in able and _covers(entry, uri)]
            if claims:
                return claims[0]
        raise MCPError(mcp.INVALID_PARAMS, f"No server lists the resource {uri}.")

    async def _fetch(self, call: ToolCall, send: Callable[[Client], Awaitable[BaseModel]]) -> Entry:
        server, _, method = call.tool.partition(".")
        link = self._upstream.links[server]
        self._session.emit(CallEvent(call=call))
        try:
            answer = await link.connection.request(f"answer {method}", send, self._gateway.caller(call))
        except MCPError as error:
            given = ToolResult.of(str(error), is_error=True)
            raise MCPError(error.code, (await self._logged(call, given)).text) from None
        return _plain(answer)

    async def _delivered(self, call: ToolCall, given: ToolResult) -> ToolResult:
        if (shown := await self._logged(call, given)).is_error:
            raise MCPError(mcp.INVALID_REQUEST, shown.text)
        return shown

    async def _logged(self, call: ToolCall, given: ToolResult) -> ToolResult:
        given = self._upstream.links[call.tool.partition(".")[0]].connection.blanker.result(decoded(given))
        self._session.emit(ResponseEvent(call_id=call.id, result=cut(given, self._upstream.result_bytes)))
        shown = await self._screened(call, given)
        self._session.emit(ResultEvent(call_id=call.id, result=shown))
        return shown

    async def _screened(self, call: ToolCall, given: ToolResult) -> ToolResult:
        return await self._session.deliver(call, cut(given, self._upstream.result_bytes))


def _plain(value: BaseModel) -> Entry:
    return value.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"meta", "icons"})


def _words(entry: Entry) -> str:
    return "\n".join(each[key] for each in (entry, *entry.get("arguments", ())) for key in _WORDS if each.get(key))


def _described_as(entry: Entry, description: str) -> Entry:
    """Keep only what is needed to ask for it."""
    kept = {key: value for key, value in entry.items() if key not in _WORDS}
    if "arguments" in entry:
        kept["arguments"] = [{"name": each["name"], "required": each.get("required")} for each in entry["arguments"]]
    return kept | {"name": entry.get("uri") or entry.get("uriTemplate") or entry["name"], "description": description}


def _covers(entry: Entry, uri: str) -> bool:
    with suppress(ValueError):
        return entry["uri"] == uri if "uri" in entry else UriTemplate.parse(entry["uriTemplate"]).match(uri) is not None
    return False
