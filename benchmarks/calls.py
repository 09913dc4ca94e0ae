"""The calls that a job makes when it goes well, and the write units that they cost."""

import json
import math
from collections import Counter

from benchmarks.rig import check
from onceward.ledger import table
from tests.support.faults import LEDGER_WRITE
from tests.support.world import CASE, World
from tests.support.writes import written_items

_JOBS = 200


def measure(backends):
    with World(backends) as world:
        units = _WriteUnits()
        world.faults.on(LEDGER_WRITE, units.count, times=math.inf)
        world.session.events.register("after-call.dynamodb.UpdateItem", units.count_update)
        database = world.job("message").database

        def statements():
            return int(database.rows("SHOW STATUS LIKE 'Questions'")[0]["Value"])

        def cost(job, what, add, size=_JOBS, target=""):
            for n in range(size):
                add(n)
            world.drain(job)
            if job == "case":
                world.tick(job, "sweep")
            check(set(world.states(job)) == {"done"}, f"a {job} didn't go well")
            path = f"A {job}{what}: {world.faults.writes / size:g} DynamoDB writes"
            path += f", {len(json.dumps(world.logs)) / size:,.0f} bytes of log"
            row = path, "one write unit, indexes included", units.total / size, target
            world.logs.clear()
            world.faults.writes = units.total = 0
            return row

        def alone(_):
            world.send_message()
            world.drain("message")

        ids, before = [world.add_message() for _ in range(_JOBS)], statements()
        rows = [
            cost(
                "message",
                " in batches of 10",
                lambda n: world.enqueue("message", {"id": ids[n]}),
                target="<= 6",
            )
        ]
        each = (statements() - before - 1) / _JOBS
        rows += [
            cost("message", " alone", alone, size=20),
            cost("case", "", lambda n: world.enqueue("case", CASE | {"model_id": n})),
            cost("flush", "", lambda _: world.enqueue("flush", {"record_id": world.add_record()})),
            _idle_minute(world),
        ]
    return [*rows, ("MySQL statements for a message, in full batches", "one", each, "<= 0.5")]


def _idle_minute(world):
    def minute():
        world.clock.sleep(60)
        world.faults.calls.clear()
        for job in world.job_classes:
            for task in ("sweep", "reprocess", *["dispatch"] * (job == "message")):
                world.tick(job, task)
        return Counter(call.partition(".")[0] for call in world.faults.calls)

    _warming, calls = minute(), minute()
    listed = ", ".join(f"{count} {service}" for service, count in sorted(calls.items()))
    return f"Calls of the jobs' schedules in an idle minute: {listed}", "one", calls.total(), ""


class _WriteUnits:
    """DynamoDB's rule: a unit for each KB of the item, and one for each index entry changed."""

    def __init__(self):
        self.total = 0
        self._items = {}

    def count_update(self, parsed, **_):
        """Marks are in no index, and each write returns its whole item."""
        self.total += _units(parsed["Attributes"])

    def count(self, request, _send):
        for item in written_items(request.body):
            self._count(item)

    def _count(self, item):
        old, self._items[item["id"]["S"]] = self._items.get(item["id"]["S"], {}), item
        self.total += _units(item)
        for index in table.INDEXES:
            was, now = (
                (each[index.partition], each[index.sort]) if index.partition in each else None
                for each in (old, item)
            )
            self.total += 0 if was == now else (was is not None) + (now is not None)


def _units(item):
    size = sum(len(name) + len(str(*value.values()).encode()) for name, value in item.items())
    return math.ceil(size / 1024)
