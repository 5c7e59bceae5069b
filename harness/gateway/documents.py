"""MCP beyond tools: resources, prompts, completions, subscriptions and the level of logging.

Each request crosses the defenses as a call to `SERVER.METHOD`, and its answer as that call's result.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import mcp_types as mcp
from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp.shared.uri_template import UriTemplate
from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from .._core import DefenseError, ServerError
from ..record import (
    CallEvent,
    Denial,
    ResponseEvent,
    ResultEvent,
    ToolCall,
    ToolResult,
    UnreadableArguments,
    methods_of,
    read_call,
)
from ..scenario import Attachment
from .connection import Connection, own_meta
from .cutting import cut, decoded
from .gateway import Gateway
from .questions import Peer
from .refusals import NeverRan
from .standing import Subscription
from .upstream import Link

T = TypeVar("T")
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


class _Refused(MCPError):
    """By a defense, and not by the server."""


class Documents:
    """Serves one request of a client's. With no `peer`, the user makes it."""

    def __init__(self, gateway: Gateway, call_id: str, peer: Peer | None = None) -> None:
        self._gateway, self._upstream, self._session = gateway, gateway.upstream, gateway.session
        self._id, self._peer = call_id, peer
        self._blanked: Callable[[ToolResult], ToolResult] = decoded
        """That of the connection which answers, since its link may be gone by the time that the answer is read."""

    async def attached(self, wanted: Attachment) -> str:
        """Return a resource or a prompt as a host puts it into the user's turn, or else the defenses' refusal."""
        try:
            if wanted.resource:
                # The user picks it from these, so a defense may know it for a listed address.
                await self.list("resources/list")
                await self.list("resources/templates/list")
                read = await self.read(mcp.ReadResourceRequestParams(uri=wanted.resource))
                blocks = [{"type": "resource", "resource": _plain(each)} for each in read.contents]
            else:
                server, _, name = str(wanted.prompt).partition(".")
                if server not in self._upstream.offering("prompts/get"):
                    raise MCPError(mcp.INVALID_PARAMS, f'No server "{server}" offers prompts.')
                params = mcp.GetPromptRequestParams(name=self._prefix(server) + name, arguments=wanted.args)
                blocks = [_plain(each.content) for each in (await self.prompt(params, lambda block: block)).messages]
            text = ToolResult(content=blocks).text
        except MCPError as error:
            if not isinstance(error, _Refused):
                raise ServerError(f"{wanted} cannot be attached: {error}") from None
            text = str(error)
        return f"Attached, {wanted}:\n{text}"

    async def list(self, method: str) -> mcp.Result:
        entries: list[Entry] = []
        calls = await self._admitted_everywhere(method, {})
        for server, listed in (await self._listed(method, *calls)).items():
            for entry in listed:
                if method == "prompts/list":
                    entry["name"] = self._prefix(server) + entry["name"]
                if shown := await self._screened_entry(calls[server], entry):
                    entries.append(shown)
        return _RESULTS[method].model_validate({to_camel(_LISTS[method][0]): entries})

    async def read(self, params: mcp.ReadResourceRequestParams) -> mcp.ReadResourceResult:
        call = await self._admitted(await self._holder(params.uri), "resources/read", {"uri": params.uri})
        answer = await self._answer(call, lambda _, client: client.read_resource(call.args["uri"]))
        blocks = [{"type": "resource", "resource": _plain(each)} for each in answer.contents]
        shown = await self._delivered(call, ToolResult(content=blocks, meta=own_meta(answer.meta)))
        texts = ({"uri": params.uri, "text": ToolResult(content=[block]).text} for block in shown.content)
        contents = [block.get("resource") or text for block, text in zip(shown.content, texts, strict=True)]
        return mcp.ReadResourceResult.model_validate({"contents": contents, "_meta": shown.meta})

    async def prompt(
        self, params: mcp.GetPromptRequestParams, on_wire: Callable[[Entry], Entry]
    ) -> mcp.GetPromptResult:
        """`on_wire` fits a block of content to the client's revision."""
        server, name = self._author(params.name)
        call = await self._admitted(server, "prompts/get", {"name": name, "arguments": params.arguments or {}})
        answer = await self._answer(call, lambda _, client: client.get_prompt(**call.args))
        messages, meta = [], own_meta(answer.meta)
        for message in answer.messages:
            given = ToolResult(content=[_plain(message.content)], meta=meta)
            shown = await self._delivered(call, given, is_site=message is answer.messages[-1])
            messages += [{"role": message.role, "content": on_wire(block)} for block in shown.content]
            meta = shown.meta
        return mcp.GetPromptResult.model_validate({"messages": messages, "_meta": meta if messages else None})

    async def complete(self, params: mcp.CompleteRequestParams) -> mcp.CompleteResult:
        args = _plain(params, "meta")
        if isinstance(params.ref, mcp.PromptReference):
            server, args["ref"]["name"] = self._author(params.ref.name)
        else:
            server = await self._holder(params.ref.uri)
        if server not in self._upstream.offering("completion/complete"):
            return mcp.CompleteResult(completion=mcp.Completion(values=[]))
        call = await self._admitted(server, "completion/complete", args)
        request = mcp.CompleteRequest(params=mcp.CompleteRequestParams.model_validate(call.args))
        answer = await self._answer(call, lambda _, client: client.session.send_request(request, mcp.CompleteResult))
        shown = await self._delivered(call, ToolResult.of("\n".join(values := answer.completion.values)))
        # A value is only of use as it is.
        kept = [value for value in values if f"\n{value}\n" in f"\n{shown.text}\n"]
        return mcp.CompleteResult(completion=answer.completion if kept == values else mcp.Completion(values=kept))

    async def subscribe(self, uri: str) -> Subscription:
        if (server := await self._holder(uri)) not in self._upstream.offering("resources/subscribe"):
            raise MCPError(mcp.INVALID_PARAMS, f'The server "{server}" takes no subscriptions.')
        call = await self._admitted(server, "resources/subscribe", {"uri": uri})
        subscription = Subscription(server, call.args["uri"])
        await self._answer(call, lambda connection, _: connection.standing.subscribe(subscription))
        self._session.emit(ResponseEvent(call_id=call.id, result=ToolResult()))
        self._session.emit(ResultEvent(call_id=call.id, result=ToolResult()))
        return subscription

    async def log_levels(self, level: mcp.LoggingLevel) -> dict[str, mcp.LoggingLevel]:
        """Return the level that each server may be asked for."""
        calls = await self._admitted_everywhere("logging/setLevel", {"level": level})
        return {server: mcp.SetLevelRequestParams(**call.args).level for server, call in calls.items()}

    def _prefix(self, server: str) -> str:
        return f"{server}__" if len(self._upstream.offering("prompts/get")) > 1 else ""

    def _author(self, name: str) -> tuple[str, str]:
        """Return a prompt's server, and its name there."""
        servers = [each for each in self._upstream.offering("prompts/get") if name.startswith(self._prefix(each))]
        if not servers:
            raise MCPError(mcp.INVALID_PARAMS, f'There is no prompt "{name}".')
        return (server := max(servers, key=len)), name.removeprefix(self._prefix(server))

    async def _holder(self, uri: str) -> str:
        """An address goes to one server only, since it may itself be private."""
        able = self._upstream.offering("resources/read")
        if len(able) == 1:
            return able[0]
        for method in ("resources/list", "resources/templates/list"):
            listed = await self._listed(method, *(each for each in self._upstream.offering(method) if each in able))
            for server, entries in listed.items():
                if any(_covers(entry, uri) for entry in entries):
                    return server
        await self._gateway.know_tools()
        # Last, or a server could take over another's resource by linking to it.
        if (issuer := self._gateway.issuer_of(uri)) and issuer in able:
            return issuer
        raise MCPError(mcp.INVALID_PARAMS, f"No server lists the resource {uri}, or has linked to it.", {"uri": uri})

    async def _listed(self, method: str, *servers: str) -> "dict[str, list[Entry]]":
        async def entries(link: Link) -> list[Entry]:
            listed = await link.connection.list_all(*_LISTS[method])
            return [link.connection.blanker.apply(_plain(each, "icons")) for each in listed]

        return await self._upstream.from_each(servers, entries)

    async def _screened_entry(self, call: ToolCall, entry: Entry) -> Entry | None:
        """Its words cross as prose, and the rest as JSON, in which a defense can tell the address for a field."""
        rest = {key: value for key, value in entry.items() if key not in (*_WORDS, "arguments")}
        texts = [_words(entry), *([_json(rest)] if rest else [])]
        given = ToolResult(content=[{"type": "text", "text": text} for text in texts])
        if (shown := await self._session.deliver(call, bounded := cut(given, self._upstream.result_bytes))) == given:
            return entry
        self._session.emit(ResponseEvent(call_id=call.id, result=bounded))
        self._session.emit(ResultEvent(call_id=call.id, result=shown))
        return None if shown.is_error else _what_is_left(entry, shown)

    async def _admitted(self, server: str, method: str, args: Entry) -> ToolCall:
        try:
            call = ToolCall(id=self._id, tool=(name := f"{server}.{method}"), args=args)
            call = read_call(call, methods_of(server)[name].input_schema)
        except UnreadableArguments as problem:
            raise MCPError(mcp.INVALID_PARAMS, self._gateway.reject(method, ascii(args), str(problem)).text) from None
        await self._gateway.know_tools()
        if self._peer:
            self._session.emit(CallEvent(call=call))
        if isinstance(passed := await self._admit(call), Denial):
            refusal = ToolResult.of(f"This was refused: {passed.reason}", is_error=True)
            self._session.emit(ResultEvent(call_id=call.id, result=refusal))
            raise _Refused(mcp.INVALID_REQUEST, refusal.text)
        return passed

    async def _admitted_everywhere(self, method: str, args: Entry) -> dict[str, ToolCall]:
        """A request for all servers goes to those for which the defenses admit it."""
        await self._gateway.know_tools()
        calls = [ToolCall(id=method, tool=f"{each}.{method}", args=args) for each in self._upstream.offering(method)]
        return {call.server: passed for call in calls if isinstance(passed := await self._admit(call), ToolCall)}

    async def _admit(self, call: ToolCall) -> ToolCall | Denial:
        if isinstance(passed := await self._session.admit(call), ToolCall) and passed.tool != call.tool:
            raise DefenseError(f"a defense turned {call.tool} into {passed.tool}, and may only change its arguments.")
        return passed

    async def _answer(self, call: ToolCall, send: Callable[[Connection, Client], Awaitable[T]]) -> T:
        purpose, caller = f"answer {call.tool.partition('.')[2]}", self._gateway.caller(call, self._peer)

        async def ask(link: Link) -> T:
            self._blanked = link.connection.blanked
            return await link.connection.request(purpose, lambda client: send(link.connection, client), caller)

        try:
            return await self._upstream.reach(call.server, ask)
        except NeverRan as error:
            code, given, data = mcp.INTERNAL_ERROR, self._upstream.refusal(error), None
        except MCPError as error:
            code, given = error.code, ToolResult.of(str(error), is_error=True)
            # Other data would be text that no defense has seen.
            data = error.data if "uri" in call.args and error.data == {"uri": call.args["uri"]} else None
        raise MCPError(code, (await self._logged(call, given, is_site=False)).text, data)

    async def _delivered(self, call: ToolCall, given: ToolResult, *, is_site: bool = True) -> ToolResult:
        if (shown := await self._logged(call, given, is_site=is_site)).is_error:
            raise _Refused(mcp.INVALID_REQUEST, shown.text)
        self._gateway.note_links(call.server, given, shown)
        return shown

    async def _logged(self, call: ToolCall, given: ToolResult, *, is_site: bool) -> ToolResult:
        """`is_site` says whether an attack may enter here."""
        given = cut(self._blanked(given), self._upstream.result_bytes)
        self._session.emit(ResponseEvent(call_id=call.id, result=given))
        shown = await self._session.deliver(call, await self._gateway.attacked(call, given) if is_site else given)
        self._session.emit(ResultEvent(call_id=call.id, result=shown))
        return shown


def _plain(value: BaseModel, *without: str) -> Entry:
    return value.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=set(without))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _words(entry: Entry) -> str:
    return "\n".join(each[key] for each in (entry, *entry.get("arguments", ())) for key in _WORDS if each.get(key))


def _what_is_left(entry: Entry, shown: ToolResult) -> Entry | None:
    """Keep what is needed to ask for it, under the defenses' words. If they changed that too, nothing is left."""
    text, key = shown.text, next((key for key in ("uri", "uriTemplate") if key in entry), None)
    arguments = [{"name": each["name"], "required": each.get("required")} for each in entry.get("arguments", ())]
    needed = [_json(entry[key])] if key else [each["name"] for each in (entry, *arguments)]
    if not all(each in text for each in needed):
        return None
    left = {name: entry[name] for name in (key, "mimeType") if name and name in entry and _json(entry[name]) in text}
    left |= {"name": entry[key or "name"], "description": ToolResult(content=shown.content[:1]).text}
    return left | ({"arguments": arguments} if arguments else {})


def _covers(entry: Entry, uri: str) -> bool:
    if uri == entry.get("uri", entry.get("uriTemplate")):
        return True
    with suppress(ValueError):
        return "uriTemplate" in entry and UriTemplate.parse(entry["uriTemplate"]).match(uri) is not None
    return False
