"""The dispatcher, the sweep and the reprocessor, with ten times the finished rows and items."""

import time
from dataclasses import replace

from benchmarks.rig import check, numbers
from onceward.ledger import items
from tests.support.world import World

_FINISHED = 2000
_WORK = 100


def measure(backends):
    with World(backends) as world:
        world.send_message()
        world.drain("message")
        done, reads = world.entry("message"), _Reads(world)
        costs = []
        for start, stop in ((0, _FINISHED), (_FINISHED, 10 * _FINISHED)):
            _add_finished(world, done, start, stop)
            turns = [_run_each(world, reads) for _ in range(5)]
            # Time and reads each count at their least, as only some turns check the schema.
            costs.append(
                {t: [min(turn[t][part] for turn in turns) for part in (0, 1)] for t in turns[0]}
            )
    rows = []
    for task, (seconds, read) in costs[0].items():
        later_seconds, later_read = costs[1][task]
        path = f"{task.title()}, ten times the finished jobs"
        rows.append((path, f"its own rows and items read ({read})", later_read / read, "<= 1.05"))
        # The emulator answers an index query by scanning the table, which DynamoDB doesn't.
        rows.append((path, "its own time, on the emulator", later_seconds / seconds, ""))
    return rows


class _Reads:
    """Rows that MySQL read for the job's connection, and items that DynamoDB would charge for."""

    def __init__(self, world):
        self._database = world.job("message").database
        self._items = 0
        world.job("message").runtime.store.client.meta.events.register("after-call", self._count)

    def total(self):
        counters = self._database.rows("SHOW STATUS LIKE 'Handler_read%'")
        return self._items + sum(int(counter["Value"]) for counter in counters)

    def _count(self, parsed, **_):
        answers = parsed.get("Responses", {})  # A grouped write has a list of them.
        batch = sum(map(len, answers.values())) if isinstance(answers, dict) else len(answers)
        self._items += len(parsed.get("Items", [])) or batch or 1


def _add_finished(world, done, start, stop):
    world.sql("SET cte_max_recursion_depth = 1000000")
    world.sql(
        "INSERT INTO scheduled_messages (recipient, body, send_at, status) "
        f"SELECT i, 'old', '2020-01-01', 'COMPLETED' FROM {numbers(10 * (stop - start))}"
    )
    world.sql("ANALYZE TABLE scheduled_messages")
    for first in range(start, stop, 25):
        entries = (replace(done, key=f"old-{n}") for n in range(first, first + 25))
        puts = [{"PutRequest": {"Item": items.encode(entry, 86_400)}} for entry in entries]
        world.resources.dynamodb.batch_write_item(RequestItems={world.resources.name: puts})


def _run_each(world, reads):
    """The same work each time: the jobs are dispatched, dead-lettered, and then woken."""
    costs, rows = {}, [world.add_message() for _ in range(_WORK)]
    for task in ("dispatch", "reprocess", "sweep"):
        if task == "reprocess":
            world.enqueue("message", *({"id": row} for row in rows), kind="DLQ")
        world.clock.sleep(10)
        read, started = reads.total(), time.perf_counter()
        world.tick("message", task)
        costs[task] = (time.perf_counter() - started, reads.total() - read)
        queued = world.poller.collect("message")
        check(len(queued) == _WORK, f"{task} queued {len(queued)} of {_WORK}")
        for first in range(0, _WORK, 10) if task != "sweep" else ():
            world.poller.delete(queued[first : first + 10])
    world.run("message", 10, every=3600)
    return costs
