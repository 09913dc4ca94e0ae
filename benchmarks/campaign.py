"""A minute of the dispatcher's and the sweep's work, with 10,000 and 1,000,000 rows waiting."""

import time
from collections import Counter

from benchmarks.rig import check, numbers
from tests.support.world import World

_SIZES = (10_000, 1_000_000)
_RATE = 10
_MINUTES = 3


def measure(backends):
    with World(backends) as world:
        world.configure("messages.channels.default", max_per_second=_RATE)
        costs = [_minute_with(world, size) for size in _SIZES]
        writes = _writes_for_each(world)
    rows = []
    for task, small in costs[0].items():
        large = costs[1][task]
        path = f"{task.title()}, a million rows waiting: {_listed(large)}"
        against = f"rows read with 10,000: {_listed(small)}"
        rows.append((path, against, large["rows read"] / small["rows read"], "<= 1.05"))
    return [
        *rows,
        ("DynamoDB writes for a campaign's message, at 2 a second", "one", writes, "<= 3"),
    ]


def _minute_with(world, size):
    """The best of a few minutes. In between, the rows whose reminders fell due count as sent."""
    _forget_queued(world)
    (waiting,) = world.sql("SELECT COUNT(*) n FROM scheduled_messages WHERE status = 'SCHEDULED'")
    world.sql("SET cte_max_recursion_depth = 1000000")
    world.sql(
        "INSERT INTO scheduled_messages (recipient, body, send_at) "
        f"SELECT i, 'Sale', %s FROM {numbers(size - waiting['n'])}",
        world.at(),
    )
    world.tick("message", "dispatch")
    minutes = []
    for _ in range(_MINUTES):
        world.clock.sleep(60)
        world.resources.sqs.purge_queue(QueueUrl=world.poller.url("message"))
        world.sql(
            "UPDATE scheduled_messages SET status = 'COMPLETED' WHERE status = 'QUEUED' "
            f"ORDER BY send_at, id LIMIT {60 * _RATE}"
        )
        minutes.append(
            {
                "dispatch": _cost(world, lambda: world.tick("message", "dispatch")),
                "sweep": _cost(world, lambda: world.tick("message", "sweep")),
            }
        )
        (queued,) = world.sql("SELECT COUNT(*) n FROM scheduled_messages WHERE status = 'QUEUED'")
        check(100 * _RATE < queued["n"] <= 120 * _RATE, f"{queued['n']} rows are queued")
    return {task: min((m[task] for m in minutes), key=lambda c: c["ms"]) for task in minutes[0]}


def _forget_queued(world):
    world.sql("UPDATE scheduled_messages SET status = 'COMPLETED' WHERE status = 'QUEUED'")


def _cost(world, work):
    def counters():
        found = world.job("message").database.rows(
            "SHOW STATUS WHERE Variable_name = 'Questions' OR Variable_name LIKE 'Handler_read%'"
        )
        values = {row["Variable_name"]: int(row["Value"]) for row in found}
        return values.pop("Questions"), sum(values.values())

    # Reading the counters moves them too.
    first, before = counters(), counters()
    world.faults.calls.clear()
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    statements, read = (c - 2 * b + a for a, b, c in zip(first, before, counters(), strict=True))
    calls = Counter(call.partition(".")[0] for call in world.faults.calls)
    return {
        "statements": statements,
        "rows read": max(read, 1),
        "DynamoDB calls": calls["dynamodb"],
        "SQS calls": calls["sqs"],
        "ms": round(seconds * 1000),
    }


def _writes_for_each(world):
    world.resources.sqs.purge_queue(QueueUrl=world.poller.url("message"))
    _forget_queued(world)
    world.configure("messages.channels.default", max_per_second=2)
    world.faults.writes = 0
    world.run("message", 130)
    check(len(world.sent()) >= 0.9 * 2 * 130, f"only {len(world.sent())} were sent")
    return world.faults.writes / len(world.sent())


def _listed(cost):
    return ", ".join(f"{value:,} {name}" for name, value in cost.items())
