"""Uvicorn's quick HTTP parser, with the guards that only its slow one has."""

from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

MAX_HEAD_BYTES = 65_536
MAX_PIPELINED = 100


class Protocol(HttpToolsProtocol):
    """Bounds what a client can pile up, wants exactly one host, and serves a request that offers an upgrade."""

    _head_bytes = 0
    _is_refused = False
    _at_work: RequestResponseCycle | None = None
    """The request that the app was last given. This parser reads ahead, so uvicorn's `cycle` may be a later one."""

    def connection_lost(self, exc: Exception | None) -> None:
        self.cycle = self._at_work or self.cycle
        super().connection_lost(exc)

    def send_400_response(self, msg: str) -> None:
        """It must not pass for the answer to an earlier request, which runs. That one's answer ends the connection."""
        self._is_refused = True
        if self._at_work and not (self._at_work.more_body or self._at_work.response_complete):
            self._at_work.keep_alive = False
        else:
            super().send_400_response(msg)

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._unset_keepalive_if_required()
        self._head_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                # Java's client offers HTTP/2 with each request, and the parser has skipped the body for that.
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
            except httptools.HttpParserError:
                self.send_400_response("The request is not valid HTTP.")
                return
            else:
                break
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response("The request's headers are too large.")

    def on_headers_complete(self) -> None:
        """The parser reports what is raised here as an error of its own."""
        hosts = [name for name, _ in self.headers].count(b"host")
        if hosts != 1 or len(self.pipeline) >= MAX_PIPELINED or self.parser.get_method() == b"CONNECT":
            raise ValueError
        super().on_headers_complete()
        # Or trailers would be added to the headers that the app has already checked.
        self.headers = self.headers.copy()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._at_work = cycle
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        """So that uvicorn begins no answer before the request has been read again."""
        return True

    def _head_without_upgrade(self) -> bytes:
        first = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        return b"\r\n".join([first, *(b"%b: %b" % each for each in self.headers if each[0] != b"upgrade"), b"\r\n"])
