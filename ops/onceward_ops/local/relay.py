"""The stack's loopback ports, served on a container bridge too.

Docker Desktop passes a container's connections on to loopback. Docker Engine doesn't.
"""

import ipaddress
import socket
import socketserver
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from onceward_ops.local.errors import LocalStackError
from onceward_ops.local.servers import LOOPBACK


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128


class _Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        with socket.create_connection((LOOPBACK, self.request.getsockname()[1])) as inner:
            requests = threading.Thread(target=_copy, args=(self.request, inner), daemon=True)
            requests.start()
            _copy(inner, self.request)
            requests.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    # Either end may hang up at any time, and the other then sees its own connection close.
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def bridge_address(text: str) -> str:
    """The emulator asks for no password, so it is never served on a public address, or on all."""
    with suppress(ValueError):
        address = ipaddress.IPv4Address(text)
        if address.is_private and not address.is_unspecified:
            return text
    raise LocalStackError(f"{text} isn't a container bridge's address, such as 172.17.0.1")


@contextmanager
def relaying(address: str, ports: Iterable[int]) -> Iterator[None]:
    with ExitStack() as servers:
        for port in ports:
            try:
                server = servers.enter_context(_Server((bridge_address(address), port), _Handler))
            except OSError as error:
                raise LocalStackError(f"can't listen on {address}:{port}: {error}") from error
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            servers.callback(server.shutdown)
        yield
