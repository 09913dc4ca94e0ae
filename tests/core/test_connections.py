"""A connection is used again, and a server that closes it causes no doubt and no repeat."""

import random
import select
import socket
import ssl
import threading
import time
from contextlib import suppress

import pytest
import time_machine
import trustme

from onceward.batches import concurrently
from onceward.clock import Clock
from onceward.core import connections, http
from onceward.core.job import Attempt
from onceward.core.outcomes import MaybeDelivered, NotDelivered, Succeeded
from onceward.core.task import Task, Terms
from tests.core.test_http import OK


def attempt():
    return Attempt(None, Task("key", Terms()), None, None, time.time() + 60, Clock())


class Server:
    """After each reply it calls `stays_open(connection)`, and closes the connection if not."""

    def __init__(self, listener, tls):
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}/"
        self.requests, self.connections = [], 0
        self.reply = OK
        self.stays_open = lambda _: True
        threading.Thread(target=self._accept, args=[listener, tls], daemon=True).start()

    def post(self, number=0, url=None, **headers):
        reply = http.post(attempt(), url or self.url, b"{%d}" % number, headers)
        return reply.outcome() if isinstance(reply, http.Reply) else reply

    @property
    def numbers(self):
        return sorted(int(request.rpartition(b"{")[2][:-1]) for request in self.requests)

    def _accept(self, listener, tls):
        with suppress(OSError):
            while True:
                connection = listener.accept()[0]
                self.connections += 1
                threading.Thread(target=self._serve, args=[connection, tls], daemon=True).start()

    def _serve(self, plain, tls):
        with suppress(OSError), tls.wrap_socket(plain, True) if tls else plain as connection:
            request = b""
            while data := connection.recv(9999):
                if (request := request + data).endswith(b"}"):
                    self.requests.append(request)
                    connection.sendall(reply := self.reply)
                    if not (reply and self.stays_open(connection)):
                        return
                    request = b""


@pytest.fixture(params=["http", "https"])
def server(request, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(
        client := ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    )
    monkeypatch.setattr(connections, "public_context", lambda: client)
    # A busy test machine is slower to close a connection than any server.
    monkeypatch.setattr(connections, "_FIRST_CLOSING_SECONDS", 0.5)
    monkeypatch.setattr(connections, "_FIRST_IDLE_SECONDS", -1)
    connections._server.cache_clear()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Server(listener, tls if request.param == "https" else None)
    connections.POOL.close()


def test_sends_that_follow_each_other_share_a_connection(server):
    with time_machine.travel(time.time(), tick=False):
        assert [server.post(n) for n in range(10)] == [Succeeded("HTTP 200")] * 10

    assert server.connections == 1
    assert server.numbers == list(range(10))
    assert all(request.startswith(b"POST / HTTP/1.1\r\n") for request in server.requests)


def test_a_connection_is_dropped_after_two_seconds_even_if_the_instance_was_frozen(server):
    with time_machine.travel(time.time(), tick=False) as clock:
        server.post()
        clock.shift(2.1)
        server.post()

    assert server.connections == 2


def test_a_server_must_first_leave_a_connection_open_for_a_while(server, monkeypatch):
    monkeypatch.setattr(connections, "_FIRST_IDLE_SECONDS", 0.5)
    with time_machine.travel(time.time(), tick=False) as clock:
        server.post(), server.post()
        assert server.connections == 2
        clock.shift(0.6)
        assert [server.post() for _ in range(5)] == [Succeeded("HTTP 200")] * 5

    assert server.connections == 2


def at_once(_connection):
    return False


def after_a_second(connection):
    return select.select([connection], [], [], 1)[0]


def as_the_request_is_written(connection):
    select.select([connection], [], [])
    return False


def after_reading_its_start(connection):
    connection.recv(9999)
    return False


def with_a_408(connection):
    connection.sendall(b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n")
    return False


@pytest.mark.parametrize(
    "closing",
    [at_once, after_a_second, as_the_request_is_written, after_reading_its_start, with_a_408],
)
def test_a_server_that_closes_idle_connections_gets_each_send_once(server, closing, monkeypatch):
    server.stays_open = closing
    monkeypatch.setattr(connections, "_DISTRUST_SECONDS", 0)  # So that every wave meets it.
    pause = random.Random(1)

    def send(number):
        if closing is after_a_second and number >= 20:
            time.sleep(pause.uniform(0.98, 1.02))
        return server.post(number)

    outcomes = [each for n in (0, 20) for each in concurrently(send, range(n, n + 20))]

    assert outcomes == [Succeeded("HTTP 200")] * 40
    assert server.numbers == list(range(40))


def test_a_reply_that_is_lost_on_a_reused_connection_is_doubt_and_isnt_repeated(server):
    with time_machine.travel(time.time(), tick=False) as clock:
        server.post(1)
        server.reply = b""
        assert isinstance(server.post(2), MaybeDelivered)
        assert server.connections == 1

        server.reply = OK
        clock.shift(3600)
        assert [server.post(n) for n in (3, 4)] == [Succeeded("HTTP 200")] * 2

    assert server.numbers == [1, 2, 3, 4]
    assert server.connections == 3


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", 1),
        (b"HTTP/1.1 204 No Content\r\n\r\n", 1),
        (OK.replace(b"OK", b"OK\r\nConnection: close"), 2),
        (OK.replace(b"200", b"502"), 2),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 70000\r\n\r\n" + b"x" * 70_000, 2),
    ],
    ids=["chunked", "empty", "closing", "failed", "too long to read"],
)
def test_only_a_success_that_was_read_to_its_end_leaves_a_connection(server, reply, expected):
    server.reply = reply
    with time_machine.travel(time.time(), tick=False):
        assert server.post() == server.post()

    assert server.connections == expected


def test_an_address_is_encoded_and_its_login_is_sent(server):
    server.post(url=server.url.replace("://", "://me:p%40ss@") + "서울 a?q=1#top")

    (request,) = server.requests
    assert request.startswith(b"POST /%EC%84%9C%EC%9A%B8%20a?q=1 HTTP/1.1\r\n")
    assert b"Authorization: Basic bWU6cEBzcw==\r\n" in request


@pytest.mark.parametrize("value", ["SECRET\r\nX-Other: 1", "SECRET 서울", None])
def test_a_header_that_cant_be_sent_sends_nothing_and_isnt_quoted(server, value):
    server.post()
    outcome = server.post(Authorization=value)

    assert isinstance(outcome, NotDelivered)
    assert "SECRET" not in repr(outcome)
    assert len(server.requests) == 1


def test_a_header_replaces_ours_in_any_case(server):
    server.post(**{"user-agent": "mine"})

    assert server.requests[0].lower().count(b"user-agent") == 1
    assert b"user-agent: mine" in server.requests[0]


def test_a_body_that_isnt_bytes_sends_nothing(server):
    assert "must be bytes" in http.post(attempt(), server.url, {"a": "b"}, {}).reason
    assert server.connections == 0


def test_a_refusal_that_comes_before_a_long_body_is_read_is_no_doubt():
    def refuse(listener):
        with listener.accept()[0] as connection:
            connection.recv(9999)
            connection.sendall(OK.replace(b"200", b"429"))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, args=[listener], daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        assert http.post(attempt(), url, b"x" * 20_000_000, {}).outcome().throttled
