"""What every stand-in does: keep each request, act on it, and misbehave on demand."""

import json
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import parse_qsl


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    # Names in lower case.
    headers: dict[str, str]
    body: str
    at: float = field(default_factory=time.time)

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.path.partition("?")[2]))


@dataclass(frozen=True)
class Answer:
    # "drop" closes the connection, and "hang" keeps it open, with no reply.
    status: int | Literal["drop", "hang"] = 200
    body: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    after_seconds: float = 0
    # The statuses of interim answers, such as 103, that come before this one.
    interim: tuple[int, ...] = ()


def as_json(document: Any, status: int = 200) -> Answer:
    return Answer(status, json.dumps(document), {"Content-Type": "application/json"})


@dataclass
class _Fault:
    answer: Answer
    accept: bool
    times: int | None
    matching: str


class Receiver:
    """`requests` holds all that arrived, and `accepted` what took effect."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.accepted: list[dict[str, Any]] = []
        self.latency_seconds = 0.0
        # OPTIONS requests are kept apart. They meet a lasting fault too, unless this is off.
        self.probes: list[Request] = []
        self.probes_meet_faults = True
        # Above this rate it answers 429. It allows a burst of one second's worth.
        self.max_per_second: float | None = None
        self._allowance = (0.0, 0.0)
        self._faults: list[_Fault] = []
        self._lock = threading.RLock()

    def fail(
        self,
        status: int | Literal["drop", "hang"],
        *,
        accept: bool = False,
        times: int | None = None,
        matching: str = "",
        **answer: Any,
    ) -> None:
        """Answer the next requests whose path or body holds `matching` in this way.

        With `accept`, the request takes effect all the same. With no `times`, until `heal`.
        """
        with self._lock:
            self._faults.append(_Fault(Answer(status, **answer), accept, times, matching))

    def heal(self) -> None:
        with self._lock:
            self._faults.clear()

    def handle(self, request: Request) -> Answer:
        with self._lock:
            if request.method == "OPTIONS":
                return self._probe(request)
            self.requests.append(request)
            for fault in self._faults:
                if fault.times != 0 and fault.matching in request.path + request.body:
                    fault.times = fault.times and fault.times - 1
                    if fault.accept:
                        self.act(request)
                    return fault.answer
            if self._is_too_fast(request.at):
                return Answer(429, headers={"Retry-After": "1"})
            return self.act(request)

    def act(self, request: Request) -> Answer:
        self.accepted.append(json.loads(request.body))
        return Answer(body="ok")

    def _is_too_fast(self, now: float) -> bool:
        if not (rate := self.max_per_second):
            return False
        at, left = self._allowance
        left = min(left + (now - at) * rate, max(rate, 1))
        self._allowance = (now, left - (left >= 1))
        return left < 1

    def _probe(self, request: Request) -> Answer:
        self.probes.append(request)
        for fault in self._faults if self.probes_meet_faults else ():
            if fault.times is None and fault.matching in request.path:
                return fault.answer
        return Answer(204)


class Provider(Receiver):
    """A webhook provider. It honours Idempotency-Key for `deduplicates_for_seconds`.

    A GET whose path ends in such a key looks it up.
    """

    def __init__(self) -> None:
        super().__init__()
        self.deduplicates_for_seconds = 0.0
        self._seen: dict[str, tuple[float, Answer]] = {}

    def act(self, request: Request) -> Answer:
        if request.method == "GET":
            seen = self._seen.get(request.path.rpartition("/")[2])
            return seen[1] if seen else Answer(404)
        key = request.headers.get("idempotency-key", "")
        if key in self._seen and request.at - self._seen[key][0] < self.deduplicates_for_seconds:
            return self._seen[key][1]
        self.accepted.append({**json.loads(request.body), "at": request.at})
        answer = as_json({"id": f"sent-{len(self.accepted)}"})
        self._seen[key] = (request.at, answer)
        return answer
