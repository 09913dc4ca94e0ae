"""Each minute: the conditions that last, and that no event shows while nothing happens."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from onceward.core.job import Job
from onceward.gate import survey
from onceward.gate.gates import ReceiverStatus
from onceward.gate.survey import Sighting
from onceward.ledger.entry import State
from onceward.telemetry.metrics import Metric


def measure(job: Job[Any]) -> None:
    with _logged(job):
        _survey(job)
    with _logged(job):
        job.measure()


@contextmanager
def _logged(job: Job[Any]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - logged; a gap in a graph mustn't fail the sweep
        job.log.failure("gauge_not_read", error)


def _survey(job: Job[Any]) -> None:
    values, metrics, paused = job.runtime.values, job.runtime.metrics, job.is_paused()
    last, lines = survey.read(values, job.name), job.gates.with_lines()
    # The job's own records may be out of reach, and the last counts are better than none.
    backlog: Mapping[str, int] = {name: each.backlog for name, each in last.items() if each.backlog}
    with _logged(job):
        backlog = job.backlog()
    names = {*job.receivers(), *lines, *job.gates.paused(), *backlog}
    for name, terms in job.receiver_terms().items():
        job.gates.set_terms(name, terms)
    receivers = [job.gates.status(name) for name in names]

    found = {}
    for receiver in receivers:
        name = receiver.name
        news: dict[str, Any] = {"backlog": backlog.get(name, 0)}
        # A receiver that is meant to be idle is neither failing nor stuck.
        active = not (paused or receiver.paused_by or receiver.opens_at)
        if active and receiver.failing_since is not None:
            news |= {"failing_since": receiver.failing_since, "reason": receiver.reason}
            news["moved"] = receiver.moved
        elif active and not receiver.booked_up:
            front = _front(job, name) if name in lines else ()
            if front or news["backlog"]:
                before = last.get(name, Sighting())
                news |= {"front": front, "still_since": _still_since(job, receiver, before, front)}
        found[name] = Sighting(**news)

    metrics.add(Metric.PAUSED, int(paused or any(each.paused_by for each in receivers)))
    metrics.add(Metric.OPEN_BREAKERS, sum(s.failing_since is not None for s in found.values()))
    if found != last:
        survey.write(values, job.name, found)


def _front(job: Job[Any], receiver: str) -> tuple[str, ...]:
    ends = (job.ledger.line(job.name, receiver, retries=each, limit=1) for each in (False, True))
    return tuple(key for end in ends for _, key in end)


def _still_since(
    job: Job[Any], receiver: ReceiverStatus, last: Sighting, front: tuple[str, ...]
) -> float:
    """Jobs that stand still while turns go unused count as overdue, however many they are."""
    now = job.clock.now()
    if last.still_since is None:
        return now
    if front or last.front:
        stayed = [entry for entry in job.entries(last.front) if entry.line == receiver.name]
        moved = len(stayed) < len(last.front) or not last.front
    elif receiver.rate:
        moved = receiver.next_turn > now - 60
    else:  # With no rate the gate keeps no trace of a send, so any receiver's will have to do.
        moved = any(job.ledger.in_state(job.name, State.DONE, since=now - 60, page=1))
    if moved:
        return now
    job.runtime.metrics.add(Metric.OLDEST_DUE_SECONDS, now - last.still_since)
    return last.still_since
