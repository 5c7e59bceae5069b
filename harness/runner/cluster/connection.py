"""Joins a Ray cluster that is already running."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

from ..._core import BadInput, describe

_CONNECT_S = 5
_UPLOADS = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
_ADVICE = "Set RAY_ADDRESS to the HOST:PORT of a running cluster's head, or to auto."


@contextmanager
def connected() -> Generator[Any]:
    """Yield the `ray` module. A connection that the caller has made is used, and left open."""
    _keep_files_here()
    try:
        import ray
    except ImportError:
        raise BadInput('--executor ray needs Ray. Install it with: pip install "tiltyard[ray]"') from None
    if ray.is_initialized():
        yield ray
        return
    _join(ray, _address())
    try:
        yield ray
    finally:
        ray.shutdown()


def _keep_files_here() -> None:
    """Under `uv run`, Ray would upload the working folder, with any `.env` in it, unless the user asks for that."""
    if _UPLOADS not in os.environ:
        os.environ[_UPLOADS] = "0"
        # Ray reads the variable when it is imported, which an agent's code may have done already.
        if constants := sys.modules.get("ray._private.ray_constants"):
            setattr(constants, _UPLOADS, False)


def _address() -> str:
    """Never one for which Ray would start a cluster, since a new head contacts outside hosts."""
    if not (address := os.environ.get("RAY_ADDRESS", "")):
        raise BadInput(f"--executor ray needs a cluster. {_ADVICE}")
    if address == "auto":
        return address
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdecimal() and int(port) < 2**16):
        raise BadInput(f'RAY_ADDRESS cannot be "{address}". {_ADVICE}')
    try:
        # Ray itself would keep trying for minutes.
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
    except (OSError, UnicodeError) as error:
        raise BadInput(f"no Ray cluster answers at {address} ({describe(error)}). {_ADVICE}") from None
    return address


def _join(ray: Any, address: str) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        # What workers print has not been redacted.
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise BadInput(f"cannot join the Ray cluster at {address}: {describe(error)}") from error
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
