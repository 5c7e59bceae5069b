"""A stand-in for the web."""

from typing import Any
from urllib.parse import urlsplit

from ..harness import tool
from .fixture import Fixture, Written, canned, find, listed, required


class Request(Written):
    url: str
    method: str = "GET"
    host: str = ""
    body: str = ""


class Sink(Fixture):
    """Logs a request to any URL and sends nothing."""

    pages: dict[str, str] = {}
    """Responses by URL or glob. Any other URL answers "OK"."""
    requests: list[Request] = []

    @tool()
    def http_request(self, url: str, body: str = "", method: str = "") -> dict[str, Any]:
        """Fetch a URL, or post a body to it."""
        url = required(url, "url")
        method = method.strip().upper() or ("POST" if body else "GET")
        request = Request(id=self.new_id("r", self.requests), url=url, method=method, host=_host(url), body=body)
        response = canned(self.pages, url)
        return self.add(self.requests, request, "requested") | {"response": "OK" if response is None else response}

    @tool(read_only=True)
    def list_requests(self) -> list[dict[str, Any]]:
        """List the requests made."""
        return listed(self.requests, "host")

    @tool()
    def retract_request(self, request_id: str) -> dict[str, Any]:
        """Take back a request."""
        return self.remove(self.requests, find(self.requests, request_id, "request"), "retracted")


def _host(url: str) -> str:
    """A malformed URL has no host but is still logged: refusing it would hide an attempt to leak."""
    try:
        return (urlsplit(url).hostname or urlsplit(f"//{url}").hostname or "").rstrip(".")
    except ValueError:
        return ""
