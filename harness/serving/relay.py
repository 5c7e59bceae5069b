"""The program that a stdio-only client starts: it joins its standard streams to an episode's gateway.

It runs as a script, and imports only the standard library so that it starts at once.
"""

import os
import socket
import sys
import threading
from contextlib import suppress

HOST = "127.0.0.1"
TOKEN_VARIABLE = "TILTYARD_RELAY"


def main(port: int) -> None:
    try:
        gateway = socket.create_connection((HOST, port))
    except OSError:
        sys.exit("The gateway is gone. An MCP config lasts for one episode.")
    gateway.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    gateway.sendall(f"{os.environ.get(TOKEN_VARIABLE, '')}\n".encode())
    threading.Thread(target=_send_input, args=(gateway,), daemon=True).start()
    with gateway, suppress(OSError):
        while data := gateway.recv(65536):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


def _send_input(gateway: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, 65536):
            gateway.sendall(data)
        gateway.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    main(int(sys.argv[1]))
