"""A new instance's import, init and first job, beside a lean Powertools handler's.

The first job counts, so that neither side gains by making its clients late.
"""

import json
import time
from itertools import count
from statistics import median

from benchmarks.panos import PEER_VARIABLES, add_record
from benchmarks.rig import JOB_CLASSES, Rig, check, record
from onceward.clock import utc
from onceward.queue import Queue
from tests.support.api import HELLO, event
from tests.support.world import CASE

_TURNS = 11


def measure(backends):
    rows = []
    with Rig(backends) as rig:
        rig.variables |= PEER_VARIABLES | {"DATABASE_SECRET": rig.resources.name}
        ids = count(1)
        for name in (*JOB_CLASSES, "api"):
            turns = [
                [_start(rig, name, next(ids), ours=ours) for ours in (True, False)]
                for _ in range(_TURNS)
            ]
            _check_effects(rig, name, 2 * _TURNS)
            (wall, cpu), (their_wall, their_cpu) = (
                map(median, zip(*side, strict=True)) for side in zip(*turns, strict=True)
            )
            path = "Cold start, " + ("API" if name == "api" else f"{name} worker")
            peer = "time of a lean Powertools handler"
            rows += [
                (
                    f"{path}: {wall:.0f} ms",
                    f"{peer} ({their_wall:.0f} ms)",
                    wall / their_wall,
                    "<= 1",
                ),
                (
                    f"{path}: {cpu:.0f} ms of CPU",
                    f"{peer} ({their_cpu:.0f} ms)",
                    cpu / their_cpu,
                    "",
                ),
            ]
    return rows


def _start(rig, name, number, *, ours):
    """The milliseconds until the first answer, and those of CPU."""
    first = _event(rig, name, number)
    if not ours:
        instance = rig.peer(f"lean.{name}:handler")
    elif name == "api":
        instance = rig.ours("onceward.jobs.messages.api.handler:handle")
    else:
        instance = rig.ours("onceward.handlers:work", name)
    answer = instance.invoke(first)
    instance.close()
    return (instance.started.seconds + answer.seconds) * 1000, answer.cpu_seconds * 1000


def _event(rig, name, number):
    if name == "api":
        message = json.dumps(HELLO | {"send_at": utc(time.time()).isoformat()})
        return event("POST", "/messages", message, {"Content-Type": "application/json"})
    if name == "flush":
        add_record(rig, number, 100)
        body = {"record_id": number}
    elif name == "message":
        rig.sql(
            "INSERT INTO scheduled_messages (id, recipient, body, send_at, status) "
            f"VALUES ({number}, '+15550100', 'Hello', UTC_TIMESTAMP(), 'QUEUED')"
        )
        body = {"id": number}
    else:
        body = CASE | {"model_id": number}
    return {"Records": [record(body)]}


def _check_effects(rig, name, expected):
    if name == "flush":
        effects = rig.resources.s3.list_objects_v2(Bucket=rig.resources.name)["KeyCount"]
    elif name == "api":
        effects = Queue(rig.resources.sqs, rig.queue_url("message")).backlog()
    else:
        effects = len(rig.receivers[name].accepted)
    check(effects == expected, f"{name}: {effects} of {expected} first jobs took effect")
