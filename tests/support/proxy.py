"""Runs `tiltyard gateway` in this process, on loopback."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tiltyard.harness._core import Origin
from tiltyard.harness.serving.deployed.config import GatewayConfig
from tiltyard.harness.serving.deployed.startup import Service, opened

TOKEN = "a-token-for-the-tests"


@dataclass
class Proxy:
    url: str
    log: Path
    service: Service | None = None

    @asynccontextmanager
    async def client(self, mode="legacy", headers=None, **options):
        headers = {"Authorization": f"Bearer {TOKEN}", **(headers or {})}
        http = httpx2.AsyncClient(headers=headers, verify=False, trust_env=False, timeout=30)
        transport = streamable_http_client(self.url, http_client=http)
        async with http, Client(transport, mode=mode, cache=None, validate_tool_results=False, **options) as client:
            yield client

    @property
    def model_url(self):
        return self.url.removesuffix("/mcp") + "/v1"

    def audit(self, *kinds):
        lines = map(json.loads, self.log.read_text().splitlines())
        return [line for line in lines if not kinds or line["kind"] in kinds]


@asynccontextmanager
async def proxy(folder, servers, defenses="none", **settings):
    log = folder / "audit.jsonl"
    data = {"version": 1, "servers": servers, "defenses": defenses, "audit": str(log)} | settings
    config = GatewayConfig.parse(data, Origin(folder / "gateway.yaml"))
    async with opened(config) as service, service.over_http(0, TOKEN) as address:
        yield Proxy(f"{address}/mcp", log, service)


async def said(client, tool, args=None, **options):
    return (await client.call_tool(tool, args, **options)).content[0].text
