"""A Lambda instance whose ledger and queues are in memory, and whose log is kept for a person."""

import base64
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlsplit

from onceward.clock import Clock
from onceward.core.runtime import Runtime
from onceward.ledger import items
from onceward.ledger.entry import Entry
from onceward.queue import ATTRIBUTE, Queue, Received
from onceward.telemetry.log import EventLog
from onceward.telemetry.metrics import Metrics
from onceward.testing.faults import Faults
from onceward.testing.queue import MemoryQueue
from onceward.testing.store import MemoryStore

# It isn't under the logger `onceward`, whose JSON lines leave out an exception's text.
_tracebacks = logging.getLogger("onceward-job")


class Memory:
    """What outlives an instance: the table, the queues and the log."""

    def __init__(self, name: str, clock: Clock) -> None:
        self.clock = clock
        self.faults = Faults()
        self.store = MemoryStore(name, clock, self.faults)
        self.logs: list[dict[str, Any]] = []
        self.errors: list[BaseException] = []
        self._queues: dict[str, MemoryQueue] = {}

    def queue(self, job: str, kind: str = "QUEUE") -> MemoryQueue:
        url = f"memory:{job}-{kind}"
        return self._queues.setdefault(url, MemoryQueue(url, self.clock, self.faults))

    def keep(self, error: BaseException, title: str) -> None:
        self.errors.append(error)
        _tracebacks.error("%s:", title, exc_info=error)

    def entries(self) -> list[Entry]:
        """Every job, in the order in which they came. A long payload is left out of its entry."""
        return [items.decode(item) for item in self.store.items.values() if "entry" in item]


class MemoryRuntime(Runtime):
    def __init__(
        self,
        settings: Mapping[str, Any],
        variables: Mapping[str, str],
        session: Any,
        memory: Memory,
    ) -> None:
        super().__init__(settings, variables, session, memory.clock)
        self._memory = memory
        self.store = memory.store
        self.metrics = _NoMetrics(settings["stage"])
        self.log = _KeptLog(memory, self.metrics)

    def queue(self, job: str, kind: str = "QUEUE", *, config: Any = None) -> Queue:
        return self._memory.queue(job, kind)

    def queue_url(self, job: str, kind: str = "QUEUE") -> str:
        return self._memory.queue(job, kind).url


class _NoMetrics(Metrics):
    def write(self, values: Sequence[tuple[str, float]], **dimensions: str) -> None:
        """They are for CloudWatch, and would only bury what a person wants to read."""


class _KeptLog(EventLog):
    def __init__(self, memory: Memory, metrics: Metrics) -> None:
        super().__init__(cast("Any", None), metrics, memory.clock)  # Only `write` needs a logger.
        self._memory = memory

    def write(self, event: str, level: int = logging.INFO, /, **fields: Any) -> None:
        self._memory.logs.append({"event": event, "level": logging.getLevelName(level), **fields})

    def failure(self, event: str, error: BaseException, **fields: Any) -> None:
        super().failure(event, error, **fields)
        self._memory.keep(error, event)


@dataclass
class Context:
    """As much of Lambda's context as onceward reads."""

    seconds: float
    aws_request_id: str = "in-process"

    def get_remaining_time_in_millis(self) -> int:
        return int(self.seconds * 1000)


def work(
    handler: Callable[..., Any], messages: Sequence[Received], seconds: float
) -> list[Received]:
    """Invoke a queue's handler as Lambda does. Returns the messages that it would then delete."""
    event = {"Records": [_record(message) for message in messages]}
    answer = handler(event, Context(seconds))
    failed = {failure["itemIdentifier"] for failure in answer["batchItemFailures"]}
    return [message for message in messages if message.id not in failed]


def _record(message: Received) -> dict[str, Any]:
    attributes = {ATTRIBUTE: {"stringValue": message.attribute}} if message.attribute else {}
    return {
        "messageId": message.id,
        "receiptHandle": message.receipt,
        "body": message.body,
        "attributes": {
            "SentTimestamp": str(round(message.sent_at * 1000)),
            "ApproximateReceiveCount": str(message.receives),
        },
        "messageAttributes": attributes,
    }


def url_event(url: str, body: bytes, headers: Mapping[str, str]) -> dict[str, Any]:
    """A POST, as a function URL hands it to its function."""
    parts = urlsplit(url)
    return {
        "rawPath": parts.path,
        "rawQueryString": parts.query,
        "headers": {name.lower(): value for name, value in headers.items()},
        "requestContext": {"domainName": parts.netloc, "http": {"method": "POST"}},
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }
