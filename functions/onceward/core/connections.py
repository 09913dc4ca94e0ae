"""Connections to receivers, which are used again only where that can't put a job in doubt.

A server may close an idle connection at any moment. If a whole request has been written by then,
nobody can tell that from a reply that was lost. So on a connection that was used before, only the
method goes first, such as `POST `. No server can act on that, and it ends the server's idle timer.
The rest follows a round trip later, unless the server has closed the connection meanwhile.
"""

import atexit
import io
import math
import ssl
import threading
import time
from base64 import b64encode
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from http import client
from typing import Any
from urllib.parse import unquote_to_bytes

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import LocationValueError
from urllib3.util import Url, parse_url, wait_for_read

from onceward.tls import public_context

_CONNECT_SECONDS = 3
# An older connection is dropped, since a gateway on the way may have forgotten it in silence.
# With less, a worker that is short of CPU would lose its connections between two large waves.
_IDLE_SECONDS = 2
# Lambda allows 1,024 open files, and a job may have a server for each of its records.
_MOST_IDLE = 200
# What a server is given, beyond a round trip, to close a connection.
_CLOSING_SECONDS = 0.005
# Until a server has shown that it keeps connections, it gets longer, and must first have left the
# connection open for a while. Some answer, go on working, and then close without reading again.
_FIRST_CLOSING_SECONDS = 0.1
_FIRST_IDLE_SECONDS = 0.5
# A server that has closed a connection in our hands gets only new ones for this long.
_DISTRUST_SECONDS = 30
_CHUNK_BYTES = 16 * 1024


@dataclass(eq=False)
class _Server:
    """What this instance has learned of one scheme, host and port."""

    round_trip: float = _CONNECT_SECONDS
    # It has answered on a connection that was used before, and closed none since.
    keeps_alive: bool = False
    distrusted_until: float = 0

    def distrust(self, seconds: float) -> None:
        self.keeps_alive = False
        self.distrusted_until = max(self.distrusted_until, time.time() + seconds)


@lru_cache(maxsize=_MOST_IDLE)
def _server(*_origin: object) -> _Server:
    return _Server()


class _Pool:
    """The idle connections, the oldest first. The wall clock counts the time that Lambda froze."""

    def __init__(self) -> None:
        self._idle: deque[tuple[float, _Server, HTTPConnection]] = deque()
        self._lock = threading.Lock()

    def take(self, server: _Server) -> HTTPConnection | None:
        with self._lock:
            while self._idle and (
                self._idle[0][0] < time.time() - _IDLE_SECONDS or len(self._idle) > _MOST_IDLE
            ):
                self._idle.popleft()[2].close()
            found = next((each for each in self._idle if each[1] is server), None)
            if not found or not (
                server.keeps_alive or found[0] < time.time() - _FIRST_IDLE_SECONDS
            ):
                return None
            self._idle.remove(found)
        return found[2]

    def keep(self, server: _Server, connection: HTTPConnection) -> None:
        with self._lock:
            self._idle.append((time.time(), server, connection))

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[2].close()


POOL = _Pool()
atexit.register(POOL.close)


class Exchange:
    """One request and its reply. No server can act on it before `send`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._connection: Any = None
        self._reused = False
        self._reusable = False

    def open(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> None:
        address, own_headers = _address(url)
        self._server = _server(address.scheme, address.host, address.port)
        if isinstance(body, Mapping):  # The library would send only its keys.
            raise TypeError
        # A later header replaces an earlier one, in whatever case their names are written.
        latest = {pair[0].lower(): pair for pair in (*own_headers.items(), *headers.items())}
        request = (method, address.request_uri, body, dict(latest.values()))
        if self._server.distrusted_until < time.time() and (kept := POOL.take(self._server)):
            self._compose(kept, request)
            if self._is_still_open():
                self._reused = True
                return
            self._server.distrust(_DISTRUST_SECONDS)
            kept.close()
        self._compose(_new_connection(address, min(_CONNECT_SECONDS, self._seconds)), request)
        started = time.monotonic()
        self._connection.connect()
        trips = 2 if address.scheme == "https" else 1
        self._server.round_trip = min(self._server.round_trip, (time.monotonic() - started) / trips)

    def send(self) -> urllib3.HTTPResponse:
        """The reply's status and headers. The whole reply must come within the time."""
        connection, until = self._connection, time.monotonic() + self._seconds
        connection.response_class = partial(TimedResponse, until=until)
        try:
            self._write(until)
            response: urllib3.HTTPResponse = connection.getresponse()
        except Exception as error:
            # The reuse may have been the cause, and no second job is risked to find out.
            if self._reused and not isinstance(error, TimeoutError):
                self._server.distrust(math.inf)
            raise
        self._server.keeps_alive |= self._reused
        return response

    def allow_reuse(self) -> None:
        """Call once a reply has been read to its end."""
        self._reusable = not self._connection.is_closed

    def close(self) -> None:
        if self._reusable and self._server.distrusted_until < time.time():
            POOL.keep(self._server, self._connection)
        elif self._connection:
            self._connection.close()

    def _compose(self, connection: HTTPConnection, request: tuple[Any, ...]) -> None:
        """Have the library turn the request into bytes, but keep them back."""
        parts: list[bytes] = []
        self._connection = connection
        self._connection.send = parts.append
        try:
            connection.request(*request, preload_content=False)
        finally:
            del self._connection.send
        self._unsent = b"".join(parts)

    def _write(self, until: float) -> None:
        # A server may refuse a long request after its headers, and then its reply is waiting.
        with suppress(ConnectionError, ssl.SSLEOFError):
            for start in range(0, len(self._unsent), _CHUNK_BYTES):
                self._connection.sock.settimeout(_seconds_until(until))
                self._connection.send(self._unsent[start : start + _CHUNK_BYTES])

    def _is_still_open(self) -> bool:
        server, split = self._server, self._unsent.index(b" ") + 1
        closing = _CLOSING_SECONDS if server.keeps_alive else _FIRST_CLOSING_SECONDS
        method, self._unsent = self._unsent[:split], self._unsent[split:]
        try:
            self._connection.send(method)
        except OSError:
            return False
        return not wait_for_read(self._connection.sock, server.round_trip + closing)


@lru_cache(maxsize=_MOST_IDLE)
def _address(url: str) -> tuple[Url, dict[str, str]]:
    """A URL's parts, and the headers that every request to it carries."""
    address, headers = parse_url(url.strip()), {"User-Agent": "onceward"}
    if address.scheme not in {"http", "https"} or not address.host:
        raise LocationValueError("the address must begin with https:// and a host")
    if address.auth:
        login = unquote_to_bytes(address.auth if ":" in address.auth else f"{address.auth}:")
        headers["Authorization"] = f"Basic {b64encode(login).decode()}"
    return address, headers


def _new_connection(address: Url, seconds: float) -> HTTPConnection:
    host = (address.host or "").strip("[]")
    if address.scheme == "http":
        return HTTPConnection(host, address.port or 80, timeout=seconds)
    return HTTPSConnection(host, address.port or 443, timeout=seconds, ssl_context=public_context())


class TimedResponse(client.HTTPResponse):
    """A socket's timeout is for each read, so a reply that trickles needs a limit of its own."""

    def __init__(self, sock: Any, *, until: float, **options: Any) -> None:
        super().__init__(_TimedReader(sock, until), **options)  # type: ignore[arg-type]

    def begin(self) -> None:
        """Reads past interim answers such as 103 Early Hints. Its parent skips only 100."""
        super().begin()
        while self.status < 200:
            self.headers = None  # type: ignore[assignment]  # Or `begin` would read nothing more.
            super().begin()


class _TimedReader(io.RawIOBase):
    def __init__(self, sock: Any, until: float) -> None:
        self._sock = sock
        self._file = sock.makefile("rb", buffering=0)
        self._until = until

    def makefile(self, _mode: str) -> io.BufferedReader:
        """This is all that a response asks of its socket."""
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._sock.settimeout(_seconds_until(self._until))
        count: int = self._file.readinto(buffer)
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def _seconds_until(moment: float) -> float:
    if (seconds := moment - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds
