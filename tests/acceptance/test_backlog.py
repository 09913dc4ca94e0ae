"""MySQL's work with 10,000 and with 1,000,000 rows waiting, in about 7 minutes. `-s` prints it."""

import time

import pytest

from benchmarks.rig import numbers
from onceward.mysql.database import to_datetime
from tests.acceptance.bad_days import show
from tests.acceptance.routes import Channel, deployed_with
from tests.support.deployed import eventually

pytestmark = pytest.mark.acceptance

RATE = 5
MINUTES = 2


def add_rows(channel, count):
    with channel.app.stack.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SET cte_max_recursion_depth = 1000000")
        cursor.execute(
            "INSERT INTO scheduled_messages (channel, recipient, body, send_at) "
            f"SELECT %s, i, 'Sale', %s FROM {numbers(count)}",
            (channel.name, to_datetime(time.time())),
        )


def counters(channel):
    found = dict(
        channel.app.sql(
            "SHOW GLOBAL STATUS "
            "WHERE Variable_name = 'Questions' OR Variable_name LIKE 'Handler_read%'"
        )
    )
    statements, read = int(found.pop("Questions")), sum(map(int, found.values()))
    return {"statements": statements, "rows read": read, "sent": len(channel.arrivals())}


def work_in_a_minute(channel, dispatched_at):
    """All that the stage asks of MySQL: the schedules as they fall due, and the workers' sends."""
    time.sleep((dispatched_at + 30 - time.time()) % 60)  # No run of the dispatcher is cut in two.
    before = counters(channel)
    time.sleep(60 * MINUTES)
    return {name: (count - before[name]) // MINUTES for name, count in counters(channel).items()}


def test_the_work_follows_what_can_be_sent_and_not_what_waits(tmp_path):
    ads = Channel("ads", max_per_second=RATE)
    with deployed_with([ads], tmp_path):
        add_rows(ads, 10_000)
        dispatched_at = min(eventually(ads.arrivals, 180).values())
        small = work_in_a_minute(ads, dispatched_at)
        few, left = ads.status(), 10_000 - len(ads.arrivals())
        add_rows(ads, 1_000_000 - left)
        large = work_in_a_minute(ads, dispatched_at)
        many = ads.status()

    show(ads, "a minute's work", f"{small} with 10,000 waiting; {large} with 1,000,000")
    assert min(small["sent"], large["sent"]) >= 0.8 * 60 * RATE
    assert large["rows read"] <= 1.2 * small["rows read"]
    assert large["statements"] <= 1.2 * small["statements"]
    assert (few["waiting"], few["capped"]) == (pytest.approx(left, rel=0.02), False)
    assert (many["waiting"], many["capped"]) == (pytest.approx(100_000, rel=0.02), True)
    assert ads.duplicates() == []
