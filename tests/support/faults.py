"""Faults at the boto3 boundary, below the SDK's own retries."""

import threading
from dataclasses import dataclass, field

from botocore.exceptions import EndpointConnectionError, ReadTimeoutError
from botocore.httpsession import URLLib3Session

from tests.support.writes import written_items

# A job is written by itself or, by a worker's wave, in a group.
LEDGER_WRITE = ("dynamodb.PutItem", "dynamodb.BatchExecuteStatement")


class Crash(BaseException):
    """The Lambda process died here."""


@dataclass
class Rule:
    operation: str
    effect: object
    matching: str
    skip: int
    times: float
    hits: int = field(default=0)


class Faults:
    """An operation is named as `dynamodb.PutItem`; a prefix such as `dynamodb` names them all."""

    def __init__(self):
        self.calls = []
        # DynamoDB's writes of any kind, with one for each statement of a group.
        self.writes = 0
        self._rules = []
        self._lock = threading.Lock()
        self._http = URLLib3Session()

    def watch(self, events):
        events.register("before-send", self._intercept)

    def on(self, operation, effect, *, matching="", skip=0, times=1):
        """`effect(request, send)` runs in place of the call. It may return a response."""
        rule = Rule(operation, effect, matching, skip, times)
        self._rules.append(rule)
        return rule

    def down(self, operation, *, times=float("inf"), **when):
        def effect(request, _send):
            raise EndpointConnectionError(endpoint_url=request.url)

        return self.on(operation, effect, times=times, **when)

    def lose_reply(self, operation, *, meanwhile=lambda: None, **when):
        def effect(request, send):
            send()
            meanwhile()
            raise ReadTimeoutError(endpoint_url=request.url)

        return self.on(operation, effect, **when)

    def crash(self, operation, *, applied, **when):
        def effect(_request, send):
            if applied:
                send()
            raise Crash

        return self.on(operation, effect, **when)

    def before(self, operation, action, **when):
        return self.on(operation, lambda *_: action() and None, **when)

    def after(self, operation, action, **when):
        def effect(_request, send):
            response = send()
            action()
            return response

        return self.on(operation, effect, **when)

    def heal(self):
        self._rules.clear()

    def close(self):
        self._http.close()

    def _intercept(self, request, event_name, **_):
        operation = event_name.removeprefix("before-send.")
        body = request.body if isinstance(request.body, bytes) else b""
        with self._lock:
            self.calls.append(operation)
            self.writes += len(written_items(body)) if operation in LEDGER_WRITE else 0
            self.writes += operation == "dynamodb.UpdateItem"
            rule = next((r for r in self._rules if _fires(r, operation, body)), None)
        return rule and rule.effect(request, lambda: self._http.send(request))


def _fires(rule, operation, body):
    if not operation.startswith(rule.operation) or rule.matching.encode() not in body:
        return False
    rule.hits += 1
    return rule.skip < rule.hits <= rule.skip + rule.times
