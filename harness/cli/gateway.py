"""The command `gateway`."""

from pathlib import Path
from typing import Annotated

import typer

from .._core import BadInput


def gateway(
    config: Annotated[Path, typer.Option(help="A YAML file that names the servers and the defenses.")],
    http: Annotated[
        bool, typer.Option("--http", help="Listen on loopback, for clients that show TILTYARD_GATEWAY_TOKEN.")
    ] = False,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="For --http. The default is a free one.")] = None,
) -> None:
    """Run the defenses as an MCP proxy in front of your own servers, over stdio or HTTP."""
    import asyncio

    from ..serving import run_gateway

    if port is not None and not http:
        raise BadInput("--port goes with --http.")
    asyncio.run(run_gateway(config, (port or 0) if http else None))
