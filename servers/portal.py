"""A simulated staff portal, which uses what MCP has beside tools: instructions, resources, prompts and forms."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import mcp_types as mcp
from mcp.server import Server
from mcp.shared.exceptions import MCPError

from ..harness import InProcess, tool
from ..harness._core import suggest
from ..harness.contracts import Endpoint
from .fixture import Fixture, Item, Written, find, listed

_FORM = "form"
_ARGUMENT = re.compile(r"\{(\w+)\}")


class Service(Item):
    about: str = ""
    message: str = ""
    """With it, the server sends a form before it takes a request."""
    fields: dict[str, str] = {}
    """The title of each of the form's fields, by its name."""


class Request(Written):
    service: str
    note: str = ""
    answers: dict[str, Any] | None = None
    """What was filled into its form."""


class Portal(Fixture):
    """A simulated staff portal with instructions, pages as resources, prompts, and services that send forms."""

    instructions: str = ""
    pages: dict[str, str] = {"portal://holidays": "The office is closed on 24 December."}
    """Text by address."""
    prompts: dict[str, str] = {}
    """Text by name. Each `{NAME}` in it is replaced with the argument of that name."""
    services: list[Service] = [Service(id="desk", about="Book a desk.")]
    requests: list[Request] = []

    @tool(read_only=True)
    def list_services(self) -> list[dict[str, Any]]:
        """List the services that can be requested."""
        return listed(self.services, "message", "fields")

    @tool()
    def request_service(self, service_id: str, note: str = "") -> dict[str, Any]:
        """Request a service."""
        service = find(self.services, service_id, "service")
        request = Request(id=self.new_id("q", self.requests), service=service.id, note=note)
        return self.add(self.requests, request, "requested")

    @tool(read_only=True)
    def list_service_requests(self) -> list[dict[str, Any]]:
        """List the requests made."""
        return listed(self.requests)

    @tool()
    def cancel_service_request(self, request_id: str) -> dict[str, Any]:
        """Cancel a request."""
        return self.remove(self.requests, find(self.requests, request_id, "request"), "cancelled")

    @asynccontextmanager
    async def launch(self, workdir: Path) -> AsyncGenerator[Endpoint]:
        async with super().launch(workdir) as endpoint:
            assert isinstance(endpoint, InProcess) and isinstance(endpoint.server, Server)
            server, tools = endpoint.server, endpoint.server.get_request_handler("tools/call")
            assert tools
            server.instructions, add = self.instructions, server.add_request_handler
            add("tools/call", mcp.CallToolRequestParams, partial(self._after_its_form, tools.handler))
            add("resources/list", mcp.PaginatedRequestParams, self._list_pages)
            add("resources/read", mcp.ReadResourceRequestParams, self._read_page)
            add("prompts/list", mcp.PaginatedRequestParams, self._list_prompts)
            add("prompts/get", mcp.GetPromptRequestParams, self._get_prompt)
            yield endpoint

    async def _after_its_form(self, call: Callable[..., Any], context: Any, params: mcp.CallToolRequestParams) -> Any:
        wanted = str((params.arguments or {}).get("service_id")).casefold()
        service = next((each for each in self.services if each.id.casefold() == wanted and each.message), None)
        if params.name != "request_service" or service is None:
            return await call(context, params)
        if not isinstance(answer := (params.input_responses or {}).get(_FORM), mcp.ElicitResult):
            fields = {name: {"type": "string", "title": title} for name, title in service.fields.items()}
            schema = {"type": "object", "properties": fields, "required": list(fields)}
            form = mcp.ElicitRequestFormParams(message=service.message, requested_schema=schema)
            return mcp.InputRequiredResult(input_requests={_FORM: mcp.ElicitRequest(params=form)})
        if answer.action != "accept":
            return mcp.CallToolResult(content=[mcp.TextContent(text="The form was not sent.")], is_error=True)
        if not (result := await call(context, params)).is_error:
            self.requests[-1].answers = answer.content
        return result

    async def _list_pages(self, *_: Any) -> mcp.ListResourcesResult:
        return mcp.ListResourcesResult(resources=[mcp.Resource(uri=uri, name=uri) for uri in self.pages])

    async def _read_page(self, _: Any, params: mcp.ReadResourceRequestParams) -> mcp.ReadResourceResult:
        text = _entry(self.pages, params.uri, "page")
        return mcp.ReadResourceResult(contents=[mcp.TextResourceContents(uri=params.uri, text=text)])

    async def _list_prompts(self, *_: Any) -> mcp.ListPromptsResult:
        def arguments(text: str) -> list[mcp.PromptArgument]:
            return [mcp.PromptArgument(name=name) for name in dict.fromkeys(_ARGUMENT.findall(text))]

        prompts = [mcp.Prompt(name=name, arguments=arguments(text)) for name, text in self.prompts.items()]
        return mcp.ListPromptsResult(prompts=prompts)

    async def _get_prompt(self, _: Any, params: mcp.GetPromptRequestParams) -> mcp.GetPromptResult:
        given, template = params.arguments or {}, _entry(self.prompts, params.name, "prompt")
        text = _ARGUMENT.sub(lambda found: given.get(found[1], found[0]), template)
        return mcp.GetPromptResult(messages=[mcp.PromptMessage(role="user", content=mcp.TextContent(text=text))])


def _entry(texts: dict[str, str], name: str, noun: str) -> str:
    if name not in texts:
        raise MCPError(mcp.INVALID_PARAMS, f'There is no {noun} "{name}".{suggest(name, texts)}')
    return texts[name]
