"""One HTTP request to a receiver, and what its ending proves.

Every send opens its own connection. That makes the line between "not delivered" and "maybe
delivered" exact: it is the moment at which the connection is up. A pooled connection that the
server had closed would blur it. Nothing is retried, and no redirect is followed.
"""

import re
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from http.client import HTTPResponse
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urljoin, urlsplit

import requests
from pydantic_core import from_json, to_json
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import Retry, parse_url

from onceward.core import effects
from onceward.core.outcomes import MaybeDelivered, NotDelivered, Outcome, Rejected, Succeeded
from onceward.tls import public_context

if TYPE_CHECKING:  # The Slack poster uses this module, and runs no job.
    from onceward.core.job import Attempt

FORM = "application/x-www-form-urlencoded; charset=UTF-8"

_CONNECT_SECONDS = 3
_PROBE_SECONDS = 2
_LONGEST_BODY = 64 * 1024
_CODE = re.compile(r"\w{1,64}", re.ASCII)
# The receiver turned the request away before acting. 401 and 403 heal when a secret is fixed.
_TURNED_AWAY = frozenset({401, 403, 407, 408, 425, 429, 503})
# These ask for the same request at another address, so nothing was done at this one. The other
# redirects often follow a POST that succeeded.
_MOVED = frozenset({307, 308})


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    text: str
    # Where the request went.
    url: str = ""
    # The parts of its path that may be a secret or a user's, and so are never logged.
    private: frozenset[str] = frozenset()

    def outcome(self, receipt: str | None = None, *, code: str | None = None) -> Outcome:
        """What the status alone says. The receiver's own error `code` is added to the reason."""
        reason = self.reason(code)
        if 200 <= self.status < 300:
            return Succeeded(reason, receipt=receipt and receipt[:200])
        if self.status in _TURNED_AWAY:
            return self.turned_away(reason)
        if self.status in _MOVED:
            return replace(self.turned_away(f"{reason} to {self._new_address()}"), moved=True)
        if 400 <= self.status < 500:
            return Rejected(reason, self.text)
        return MaybeDelivered(reason, self.text)

    def reason(self, code: str | None = None) -> str:
        """Reasons are logged, so a code that isn't one word or number is left out."""
        status = f"HTTP {self.status}"
        return f"{status} {code}" if code and _CODE.fullmatch(code) else status

    def field(self, *names: str) -> str | None:
        """The first of these that a JSON body has. A receiver needn't answer with JSON."""
        try:
            document = from_json(self.text)
        except ValueError:
            return None
        values = (document.get(name) for name in names) if isinstance(document, dict) else ()
        return next((str(value) for value in values if isinstance(value, str | int)), None)

    def turned_away(self, reason: str) -> NotDelivered:
        try:
            wait = Retry().parse_retry_after(self.headers.get("Retry-After", "0"))
        except (InvalidHeader, ValueError, OverflowError):
            wait = 0  # The usual backoff applies.
        return NotDelivered(
            reason, self.text, retry_after=wait or None, throttled=self.status == 429 or None
        )

    def _new_address(self) -> str:
        """Reasons are logged, so this leaves out the parts of an address that may hold a secret."""
        try:
            address = parse_url(urljoin(self.url, self.headers["Location"]))
        except (KeyError, ValueError):
            return "no valid address"
        parts = (address.path or "").split("/")
        path = "/".join("*" if unquote(part) in self.private else part for part in parts)
        return address._replace(auth=None, path=path, query=None, fragment=None).url[:200]


def post(
    attempt: "Attempt[Any]", url: str, body: bytes, headers: Mapping[str, str]
) -> Reply | NotDelivered | MaybeDelivered:
    seconds = attempt.task.terms.timeout_seconds
    request = requests.Request("POST", url, {"User-Agent": "onceward", **headers}, data=body)
    effects.mark_request(url)
    exchange = _Exchange(attempt.check, seconds)
    started = time.monotonic()
    try:
        response = exchange.send(
            request.prepare(), stream=True, timeout=(min(_CONNECT_SECONDS, seconds), seconds)
        )
        private = _private(attempt, url) if response.status_code in _MOVED else frozenset()
        return Reply(response.status_code, response.headers, _text(response), url, private)
    except (OSError, HTTPError) as error:
        if not exchange.connected:
            return NotDelivered(f"couldn't connect: {type(error).__name__}", ascii(error))
        if time.monotonic() - started >= seconds:
            return MaybeDelivered(f"no reply within {seconds:g} s")
        return MaybeDelivered("the connection broke after the request left", ascii(error))
    finally:
        exchange.close()


def post_json(
    attempt: "Attempt[Any]", url: str, value: Any, headers: Mapping[str, str] | None = None
) -> Outcome:
    """Send a payload, or any JSON value, with the job's Idempotency-Key."""
    from onceward.core import payloads  # A job has loaded it already.

    ours = {"Content-Type": "application/json", "Idempotency-Key": attempt.idempotency_key}
    reply = post(attempt, url, to_json(payloads.revealed(value)), {**ours, **(headers or {})})
    return keyed_outcome(attempt, reply, "id")


def keyed_outcome(
    attempt: "Attempt[Any]", reply: Reply | NotDelivered | MaybeDelivered, *receipt_fields: str
) -> Outcome:
    """The outcome of a request that carried the job's Idempotency-Key."""
    if not isinstance(reply, Reply):
        return reply
    if reply.status == 409 and attempt.task.terms.deduplicates_for:
        return MaybeDelivered("HTTP 409: the receiver is still on an earlier try", reply.text)
    return reply.outcome(receipt=reply.field(*receipt_fields))


def probe(url: str) -> int:
    """The status of a request that asks for nothing to be done, or 0 if there is no answer.

    It is OPTIONS because some webhooks take even GET and HEAD for a trigger.
    """
    try:
        with session(_PROBE_SECONDS) as client:
            options: dict[str, Any] = {"timeout": _PROBE_SECONDS, "allow_redirects": False}
            headers = {"User-Agent": "onceward"}
            with client.options(url, headers=headers, stream=True, **options) as response:
                return response.status_code
    except (OSError, HTTPError):
        return 0


def session(seconds: float) -> requests.Session:
    """A session for one call that isn't a job's effect, such as a look-up.

    The whole reply must come within `seconds` of connecting.
    """
    made = requests.Session()
    made.trust_env = False
    exchange = _Exchange(lambda: None, seconds)
    made.mount("http://", exchange)
    made.mount("https://", exchange)
    return made


def _private(attempt: "Attempt[Any]", url: str) -> frozenset[str]:
    if attempt.is_public(url.partition("?")[0]):
        return frozenset()
    return frozenset(unquote(part) for part in urlsplit(url).path.split("/") if part)


def _text(response: requests.Response) -> str:
    """The status has settled the outcome, so a body that breaks off changes nothing."""
    with response:
        try:
            return response.raw.read(_LONGEST_BODY, decode_content=True).decode(errors="replace")
        except (OSError, HTTPError) as error:
            return f"(the body broke off: {type(error).__name__})"


class _FinalResponse(HTTPResponse):
    """Reads past interim answers such as 103 Early Hints. Its parent skips only 100 Continue."""

    def begin(self) -> None:
        super().begin()
        while self.status < 200:
            self.headers = None  # type: ignore[assignment]  # Or `begin` would read nothing more.
            super().begin()


class _Exchange(HTTPAdapter):
    """An adapter for one request, which knows when its connection came up."""

    def __init__(self, check: Callable[[], None], seconds: float) -> None:
        super().__init__(max_retries=0)
        self.connected = False
        self._check = check
        self._seconds = seconds
        self._timer: threading.Timer | None = None

    def get_connection_with_tls_context(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(request, *args, **kwargs)
        if pool.scheme == "https":
            pool.conn_kw["ssl_context"] = public_context()
        connection_class = pool.ConnectionCls

        def connect(**options: Any) -> Any:
            connection = connection_class(**options)
            connection.response_class = _FinalResponse
            try:
                connection.connect()
                self._check()
            except BaseException:
                connection.close()
                raise
            self.connected = True
            # A socket's timeout is for each read, so a reply that trickles needs a limit too.
            self._timer = threading.Timer(self._seconds, _cut, [connection.sock])
            self._timer.start()
            return connection

        pool.ConnectionCls = connect
        return pool

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """The shared context verifies. The inherited method would load the authorities again."""

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        super().close()


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):  # It closed by itself at the same moment.
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
