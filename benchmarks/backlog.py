"""A backlog on one instance, over HTTPS: the rate, and the worker's CPU for each job."""

from statistics import median

from benchmarks.celery_peer import on_celery
from benchmarks.https import HttpsReceiver, Result
from benchmarks.rig import Rig, check, record
from onceward.batches import chunks

_BATCHES = 10
_TURNS = 3
_WORK = "onceward.handlers:work"


def measure(backends):
    with Rig(backends) as rig:
        receiver = HttpsReceiver(rig)
        rows = []
        for batch in (100, 10):
            rig.settings["messages"]["batch_size"] = batch
            rig.settings["jobs"]["note"] = {"batch_size": batch}
            ours, peer, bare, sends, own, own_peer = _race(
                rig,
                receiver,
                batch,
                [
                    (rig.ours(_WORK, "message"), _pointer),
                    (rig.peer("tuned_handlers:powertools"), _pointer),
                    (rig.peer("tuned_handlers:bare"), _pointer),
                    (rig.peer("tuned_handlers:only_sends"), _pointer),
                    (rig.ours(_WORK, "note"), _note),
                    (rig.peer("tuned_handlers:powertools_without_rows"), _note),
                ],
            )
            rows += [
                _rate("Messages", batch, ours, "tuned Powertools", peer, ">= 1"),
                _rate("Messages", batch, ours, "a bare loop", bare, ">= 0.8"),
                _rate("Messages", batch, ours, "a loop that only sends", sends),
                _cpu("a message", batch, ours, "tuned Powertools", peer, "<= 0.5"),
                _cpu("a message", batch, ours, "a bare loop", bare),
                _cpu("a message", batch, ours, "a loop that only sends", sends),
                _rate("A team's own jobs", batch, own, "tuned Powertools", own_peer),
                _cpu("a team's own job", batch, own, "tuned Powertools", own_peer, "<= 0.5"),
            ]
            if batch == 100:
                celery = on_celery(rig, receiver, threads=batch, size=batch * _BATCHES)
                rows += [
                    _rate("Messages", batch, ours, "Celery", celery),
                    _cpu("a message", batch, ours, "Celery", celery),
                ]
        return rows


def _race(rig, receiver, batch, entrants):
    """They take turns, and each one's median counts."""

    def turn(instance, body):
        drain(instance, body, batches=2)  # It opens its connections, and its gate.
        return drain(instance, body, _BATCHES)

    def drain(instance, body, batches):
        ids, cpu = rig.add_messages(batch * batches), instance.cpu_seconds
        for chunk in chunks(ids, batch):
            answer = instance.invoke({"Records": [record(body(n)) for n in chunk]})
            check(answer.result == {"batchItemFailures": []}, f"a batch failed: {answer.result}")
        return receiver.result(ids, instance.cpu_seconds - cpu)

    turns = [[turn(*each) for each in entrants] for _ in range(_TURNS)]
    return [Result(*map(median, zip(*each, strict=True))) for each in zip(*turns, strict=True)]


def _pointer(number):
    return {"id": number}


def _note(number):
    return {"id": number, "recipient": str(number), "body": "Hello " * (1 + number % 50)}


def _rate(what, batch, ours, name, theirs, target=""):
    path = f"{what} on one instance, {batch} at once: {ours.per_second:.0f} a second"
    return path, f"{name} ({theirs.per_second:.0f})", ours.per_second / theirs.per_second, target


def _cpu(what, batch, ours, name, theirs, target=""):
    path = f"CPU for {what}, {batch} at once: {ours.cpu_ms:.2f} ms"
    return path, f"time of {name} ({theirs.cpu_ms:.2f} ms)", ours.cpu_ms / theirs.cpu_ms, target
