"""No message goes early, after a cancel or after its deadline."""

import json

import pytest

from onceward.ledger.entry import State
from onceward.mysql.database import to_seconds
from tests.support.faults import LEDGER_WRITE
from tests.support.metrics import emitted


def lateness(world, row):
    (sent,) = [message for message in world.standins.provider.accepted if message["id"] == row]
    return sent["at"] - to_seconds(world.row("scheduled_messages", row)["send_at"])


def test_the_provider_gets_the_rows_public_fields(world):
    fields = {"channel": "default", "recipient": "민수", "subject": "a\r\nB: c", "body": '🙂 "hi"'}
    row = world.add_message(**fields)
    world.run("message", 1)

    (request,) = world.standins.provider.requests
    assert json.loads(request.body) == {"id": row, **fields}
    assert "b" not in request.headers
    stored = world.row("scheduled_messages", row)
    assert stored["status"] == "COMPLETED"
    assert stored["send_at"] <= stored["sent_at"] <= world.at()


@pytest.mark.parametrize("due_in", [0.4, 45.7, 5 * 3600 + 0.3])
@pytest.mark.parametrize("also_enqueued", [False, True])
def test_a_message_leaves_on_time_at_any_distance(world, due_in, also_enqueued):
    row = world.add_message(due_in)
    if also_enqueued:
        world.enqueue("message", {"id": row})
    if due_in > 200:
        world.run("message", due_in - 200, every=1800)
    world.tick("message", "dispatch")
    world.run("message", 260)

    assert lateness(world, row) >= 0
    assert len(world.events("set_aside")) <= 2


def test_an_id_that_arrives_before_its_row_commits_is_sent(world):
    application = world.resources.connect(autocommit=False)
    application.query(
        "INSERT INTO scheduled_messages SET id = 7, recipient = 'a', body = 'b', send_at = NOW()"
    )
    world.enqueue("message", {"id": "7"})
    world.run("message", 5)
    application.commit()
    world.run("message", 10)

    assert (world.sent(), world.states("message")) == ([7], [State.DONE])


def test_an_id_with_no_row_ends_dead(world):
    world.enqueue("message", {"id": 7})
    world.run("message", 200)

    entry = world.entry("message")
    assert (entry.state, entry.reason, entry.body) == (
        "dead",
        "id: there is no message 7",
        '{"id": 7}',
    )


def test_an_id_from_another_table_is_dead_and_leaves_the_row_alone(world):
    row = world.add_message()
    world.enqueue("message", {"id": row, "recipient": "someone else"})
    world.drain("message")
    assert (world.sent(), world.status(row)) == ([], "SCHEDULED")
    assert world.entry("message").reason.startswith("recipient: differs")

    world.enqueue("message", {"id": row, "recipient": "+15550100", "body": "Hello"})
    world.drain("message")
    assert world.sent() == [row]


@pytest.mark.parametrize("failing", [False, True])
def test_a_cancel_in_plain_sql_is_honoured(world, failing):
    world.standins.provider.fail(503)
    row = world.add_message(0 if failing else 100)
    world.run("message", 10)
    assert world.status(row) == ("PROCESSING" if failing else "QUEUED")
    world.sql("UPDATE scheduled_messages SET status = 'CANCELLED'")
    world.standins.provider.heal()
    world.run("message", 200)

    assert (world.sent(), world.status(row), world.states("message")) == (
        [],
        "CANCELLED",
        ["cancelled"],
    )


@pytest.mark.parametrize("failing", [False, True])
@pytest.mark.parametrize("moved_to", [150, 1200])
def test_a_new_send_at_in_plain_sql_is_honoured(world, failing, moved_to):
    world.standins.provider.fail(503)
    row = world.add_message(0 if failing else 100)
    world.run("message", 10)
    world.sql("UPDATE scheduled_messages SET send_at = %s", world.at(moved_to))
    world.standins.provider.heal()
    world.run("message", 100)
    assert not failing or world.status(row) == "PROCESSING"
    world.run("message", moved_to - 90)

    assert lateness(world, row) >= 0


@pytest.mark.parametrize(
    "change", ["status = 'CANCELLED'", "send_at = send_at + INTERVAL 1 DAY", "expires_at = send_at"]
)
def test_a_change_between_the_read_and_the_start_wins(world, monkeypatch, change):
    table = world.job("message").table
    start = table.start

    def change_first(*arguments):
        world.sql(f"UPDATE scheduled_messages SET {change}")
        return start(*arguments)

    monkeypatch.setattr(table, "start", change_first)
    row = world.send_message()
    world.drain("message")

    assert world.sent() == []
    assert world.status(row) != "PROCESSING"


def test_nothing_is_sent_after_its_deadline(world):
    world.standins.provider.fail(503)
    retried = world.send_message(expires_at=world.at(100))
    late = world.send_message(expires_at=world.at(-1))
    world.run("message", 101)
    world.standins.provider.heal()
    world.run("message", 120)

    assert world.sent() == []
    assert [world.status(retried), world.status(late)] == ["EXPIRED"] * 2


def test_the_deadline_is_checked_again_after_the_claim(world):
    world.faults.after(LEDGER_WRITE, lambda: world.clock.sleep(6))
    row = world.send_message(expires_at=world.at(5))
    world.drain("message")

    assert (world.standins.provider.requests, world.status(row)) == ([], "EXPIRED")


def test_a_reused_id_is_a_new_message(world):
    for _ in range(2):
        world.sql("DELETE FROM scheduled_messages")
        world.send_message(id=100)
        world.drain("message")

    assert world.sent() == [100, 100]


@pytest.mark.parametrize("status", ["COMPLETED", "FAILED", "UNKNOWN", "EXPIRED", "DRAFT"])
def test_a_row_that_another_system_finished_isnt_sent(world, status):
    row = world.send_message(status=status)
    world.run("message", 200)

    assert (world.sent(), world.status(row)) == ([], status)
    assert [line["message_id"] for line in world.events("set_aside")] == [row]


def test_an_unknown_channel_or_a_huge_body_is_dead_with_the_reason(world):
    world.send_message(channel="pigeon")
    world.send_message(body="x" * (1024 * 1024 + 1))
    world.drain("message")

    assert sorted((entry.state, entry.reason) for entry in world.entries("message")) == [
        ("dead", "body: longer than 1,048,576 bytes"),
        ("dead", "channel: messages.channels has no 'pigeon'"),
    ]


def test_a_stage_can_restrict_its_recipients(world):
    world.configure("messages", allowed_recipients=["*@Example.com", "+15550100"])
    recipients = ["qa@example.com", "+15550100", "a@example.com.evil", "x@real.org, qa@example.com"]
    rows = [world.send_message(recipient=recipient) for recipient in recipients]
    world.drain("message")

    assert sorted(world.sent()) == rows[:2]
    assert [world.status(row) for row in rows[2:]] == ["CANCELLED"] * 2


def test_a_locked_row_delays_no_other_and_uses_no_attempt(world, capsys):
    locked, *free = [world.send_message() for _ in range(5)]
    holder = world.lock("scheduled_messages", locked)
    world.work("message")
    assert sorted(world.sent()) == free

    holder.commit()
    world.run("message", 60)
    assert world.status(locked) == "COMPLETED"
    assert {entry.attempts for entry in world.entries("message")} == {1}
    assert sum(emitted(capsys.readouterr().out)["LockWaitTimeouts"]) == 1


def test_no_lock_or_transaction_is_held_during_a_send_and_a_locked_row_catches_up(world):
    row, holders = world.send_message(), []

    def lock_it():
        assert world.sql("SELECT * FROM information_schema.innodb_trx") == []
        holders.append(world.lock("scheduled_messages", row))

    world.faults.before(LEDGER_WRITE, lock_it, matching="message#done")
    world.drain("message")
    assert (world.sent(), world.status(row)) == ([row], "PROCESSING")

    holders[0].commit()
    world.run("message", 61)
    assert (world.sent(), world.status(row)) == ([row], "COMPLETED")


def test_a_channel_keeps_to_its_rate_across_instances(world):
    world.configure("messages.channels.default", max_per_second=20)
    rows = [world.send_message() for _ in range(120)]
    instances = [world.instance("message") for _ in range(2)]
    began = world.clock.now()
    for instance in instances * 6:
        world.work("message", instance=instance)
    world.run("message", 30)

    times = sorted(message["at"] for message in world.standins.provider.accepted)
    assert sorted(world.sent()) == rows
    assert all(at >= began + n / 20 - 0.01 for n, at in enumerate(times))
    assert {entry.attempts for entry in world.entries("message")} == {1}


def test_a_long_line_for_a_rate_limit_waits_in_the_ledger(world):
    world.configure("messages.channels.default", max_per_second=0.1)
    rows = [world.send_message() for _ in range(10)]
    world.drain("message")
    assert len(world.sent()) == 1

    world.run("message", 100)
    times = [message["at"] for message in world.standins.provider.accepted]
    assert sorted(world.sent()) == rows
    assert times[-1] - times[0] >= 89


def test_a_failing_channel_doesnt_delay_another(world):
    world.configure("messages.channels.bad", url=f"{world.standins.url}/provider/bad")
    world.standins.provider.fail(503, matching="/bad")
    for _ in range(30):
        world.send_message(channel="bad")
    good = world.send_message()
    world.drain("message")

    assert world.sent() == [good]
    assert world.job("message").gates.status("default").failing_since is None


def test_a_slow_channel_gets_only_half_of_the_workers(world):
    world.configure("messages", max_concurrency=2)
    world.configure("messages.channels.slow", url=f"{world.standins.url}/provider/slow")
    world.standins.provider.fail(200, accept=True, matching="/slow", times=2, after_seconds=2)
    first, second = world.instance("message"), world.instance("message")
    for instance in (first, second, first):
        world.send_message(channel="slow")
        world.work("message", instance=instance)
    slow, quick = world.send_message(channel="slow"), world.send_message()
    world.work("message", instance=second)
    assert (slow in world.sent(), quick in world.sent()) == (False, True)

    world.run("message", 30)
    assert slow in world.sent()


def test_a_full_batch_costs_four_statements(world, monkeypatch):
    monkeypatch.setattr("onceward.jobs.messages.job._FRESH_SECONDS", 60)
    for _ in range(10):  # A worker's first batch goes in several waves.
        world.send_message()
    world.drain("message")
    for _ in range(10):
        world.send_message()

    def questions():
        return int(world.job("message").database.rows("SHOW STATUS LIKE 'Questions'")[0]["Value"])

    before = questions()
    world.drain("message")
    assert questions() - before - 1 == 4


@pytest.mark.parametrize("column", ["send_at", "expires_at", "created_at"])
@pytest.mark.parametrize("status", ["SCHEDULED", "QUEUED"])
def test_a_zero_date_ends_its_own_row_and_spares_the_rest(world, column, status):
    world.sql("SET sql_mode = ''")
    odd = world.add_message(status=status, **{column: "0000-00-00 00:00:00"})
    healthy = world.add_message(status=status)
    assert world.run("message", 200) == []

    assert (world.sent(), world.status(odd)) == ([healthy], "FAILED")
    dead = [entry.reason for entry in world.entries("message") if entry.state is State.DEAD]
    assert dead == [f"{column}: isn't a real time"]


def test_a_null_body_in_a_teams_own_table_is_dead_and_says_so(world):
    world.sql("ALTER TABLE scheduled_messages MODIFY body TEXT NULL")
    row = world.add_message(body=None)
    world.run("message", 1)

    assert (world.status(row), world.entry("message").reason) == ("FAILED", "body: isn't text")


def test_a_status_in_lower_case_means_the_same(world):
    rows = [world.add_message(status=status) for status in ("scheduled", "queued", "processing")]
    world.run("message", 200)

    assert (sorted(world.sent()), world.status(rows[2])) == (rows[:2], "UNKNOWN")


def test_deleting_a_queued_row_troubles_nobody(world):
    world.add_message(100)
    world.run("message", 10)
    world.sql("DELETE FROM scheduled_messages")
    world.run("message", 400)

    assert (world.sent(), world.entries("message")) == ([], [])


def test_one_messages_own_trouble_doesnt_open_the_breaker(world):
    world.standins.provider.fail(429, matching="throttled")
    world.send_message(recipient="throttled")
    world.run("message", 25)
    assert len(world.standins.provider.requests) >= 5

    healthy = world.send_message()
    world.drain("message")
    assert world.sent() == [healthy]
