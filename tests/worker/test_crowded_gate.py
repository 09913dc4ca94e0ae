"""Several workers at one gate, in the orders that a busy stage produces."""

import pytest

from onceward.core.task import Terms
from onceward.gate.health import Result
from onceward.worker.turns import Turns


def test_a_writer_that_has_waited_starts_from_the_latest_value(world, monkeypatch):
    values = world.runtime().values
    seen = []

    def rival(*_):
        values.update("busy", lambda count: ((count or 0) + 1, None))

    def change(count):
        seen.append(count)
        if len(seen) <= 2:
            rival()
        return (count or 0) + 100, None

    monkeypatch.setattr(world.clock, "sleep", rival)
    values.update("busy", change)

    assert values.read("busy") == 103


def test_successes_that_come_back_after_a_429_count_once_towards_the_rate(world):
    turns, began = Turns(world.job("case"), "salesforce"), world.clock.now()
    turns.add(Result("success", began))
    turns.add(Result("throttled", began, retry_after=1))
    turns.report()

    for _ in range(4):
        turns.add(Result("success", began, seconds=0.2))
    turns.report()
    turns.ask([], Terms(), began)

    assert turns.refresh().pace.learned == pytest.approx(0.9 * 5)
