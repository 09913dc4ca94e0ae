"""The promises on a deployed stack, at full size and in real minutes. `-s` prints the figures."""

import math
import random
import time
from unittest import mock

import pytest

from onceward.mysql.database import to_datetime
from onceward_ops.demo import messages
from onceward_ops.demo.application import Application, wait_for
from onceward_ops.demo.flush import Records
from onceward_ops.local.stack import Options, running
from onceward_ops.standins import config
from onceward_ops.standins.server import StandIns

pytestmark = pytest.mark.acceptance
RESERVE = "INSERT INTO scheduled_messages (id, recipient, body, send_at) VALUES (%s, 'a', 'b', %s)"


@pytest.fixture
def app(tmp_path):
    with running(tmp_path) as stack:
        yield Application(stack)


def test_the_peak_of_ten_thousand(app):
    result = messages.replay(app, 10_000)
    print(result.asked, result.seen, result.ended, sep="; ")
    assert result.broken == []


def test_messages_reserved_two_minutes_ahead_leave_within_two_seconds(app):
    seeded = random.Random(1)
    due = {n: time.time() + 120 + seeded.uniform(0, 90) for n in range(1, 201)}
    for n, at in due.items():
        app.sql(RESERVE, n, to_datetime(at))
    time.sleep(210)
    assert wait_for(lambda: len(app.provider.accepted) == len(due), 30)

    late = sorted(message["at"] - due[message["id"]] for message in app.provider.accepted)
    p99 = late[math.ceil(0.99 * len(late)) - 1]
    print(f"lateness: least {late[0]:.3f} s, median {late[100]:.3f} s, p99 {p99:.3f} s")
    assert late[0] >= 0
    assert p99 <= 2


def test_a_thousand_requests_in_five_seconds(app):
    records = Records(app)
    records.add(1)
    began = time.monotonic()
    for tenth in range(10):
        time.sleep(max(0, began + tenth * 0.45 - time.monotonic()))
        records.move(1, tenth)
        app.enqueue("flush", *[{"record_id": 1}] * 100)
    sending = time.monotonic() - began
    time.sleep(45)

    print(f"sent in {sending:.1f} s; {len(records.uploads(1))} uploads")
    assert len(records.uploads(1)) <= 3
    assert records.file_is_at(1, 9)
    assert app.states("flush") == ["done"]


def test_a_row_that_is_locked_for_a_minute(app):
    records = Records(app)
    for record in (1, 2):
        records.add(record)
    with app.stack.connect() as application:
        application.begin()
        application.query("SELECT id FROM records WHERE id = 1 FOR UPDATE")
        locked = time.monotonic()
        app.enqueue("flush", {"record_id": 1}, {"record_id": 2})
        assert wait_for(lambda: records.file_is_at(1, 0), 15)
        current = time.monotonic() - locked
        assert wait_for(lambda: records.is_fresh(2), 30)
        time.sleep(locked + 60 - time.monotonic())
        assert not records.is_fresh(1)
        application.commit()
    assert wait_for(lambda: records.is_fresh(1), 120)
    print(
        f"current after {current:.1f} s; fresh {time.monotonic() - locked - 60:.1f} s after release"
    )


def test_three_minutes_of_refused_connections(tmp_path):
    receivers = StandIns()
    receivers.start()
    overlay = {
        "messages": {"channels": {"default": config.channel(receivers.url)}},
        "cases": config.cases(receivers.url),
    }
    try:
        with running(tmp_path, Options(overlay=overlay)) as stack:
            app = Application(stack)
            for n in range(1, 111):
                if n in {10, 100}:
                    receivers.stop() if n == 10 else receivers.start()
                app.sql(RESERVE, n, to_datetime(time.time()))
                app.enqueue("message", {"id": n})
                case = {"case_form": {"n": n}, "case_type": "t", "model_type": "M", "model_id": n}
                app.enqueue("case", case)
                time.sleep(2)
            stopped = time.monotonic()
            assert wait_for(
                lambda: app.states("message") + app.states("case") == ["done"] * 220, 600
            )
            print(f"all done {time.monotonic() - stopped:.0f} s after the last trigger")
    finally:
        receivers.stop()
    assert len(receivers.provider.requests) == len(receivers.salesforce.requests) == 110


def test_two_workers_send_a_backlog_on_few_connections(tmp_path):
    receivers = StandIns()
    receivers.start()
    receivers.provider.latency_seconds = 0.25
    settings = {"max_concurrency": 2, "channels": {"default": config.channel(receivers.url)}}
    server = receivers._server
    try:
        with (
            mock.patch.object(server, "process_request", wraps=server.process_request) as connected,
            running(tmp_path, Options(overlay={"messages": settings})) as stack,
        ):
            app, now = Application(stack), to_datetime(time.time())
            with stack.connect() as connection, connection.cursor() as cursor:
                cursor.executemany(RESERVE, [(n, now) for n in range(1, 2001)])
            app.tick("message", "dispatch")
            assert wait_for(lambda: len(receivers.provider.accepted) >= 2000, 300)
            assert wait_for(lambda: app.states("message") == ["done"] * 2000, 30)
    finally:
        receivers.stop()

    times = [request.at for request in receivers.provider.requests]
    rate = 2000 / (max(times) - min(times) + 0.25)
    print(f"{rate:.0f} a second, on {connected.call_count} connections")
    assert sorted(each["id"] for each in receivers.provider.accepted) == list(range(1, 2001))
    assert connected.call_count <= 2000 / 5
