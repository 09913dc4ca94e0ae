import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from onceward.errors import EnqueueError
from onceward.jobs.messages import pacer, schema
from tests.support.faults import LEDGER_WRITE
from tests.support.world import context


def queued(world):
    return sorted(json.loads(held.body)["id"] for held in world.poller.collect("message"))


def test_two_dispatchers_at_once_drain_an_hours_backlog_without_overlap(world, monkeypatch):
    monkeypatch.setattr(pacer, "_PAGE", 20)
    world.configure("messages", max_concurrency=30)
    rows = [world.add_message(-60) for _ in range(300)]
    world.add_message(600)
    instances = [world.instance("message") for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: each.tick({"task": "dispatch"}, context(55)), instances))

    assert queued(world) == rows


def test_an_entry_that_sqs_refuses_stays_due(world):
    def refuse_one(parsed, **_):
        if parsed["Successful"] and not refused:
            refused.append(parsed["Successful"].pop(3))
            parsed["Failed"] = [{"Id": refused[0]["Id"], "Code": "InternalError"}]

    refused = []
    world.session.events.register("after-call.sqs.SendMessageBatch", refuse_one)
    rows = [world.add_message() for _ in range(10)]
    with pytest.raises(EnqueueError, match="1 messages stay due"):
        world.tick("message", "dispatch")

    assert [world.status(row) for row in rows] == ["QUEUED"] * 3 + ["SCHEDULED"] + ["QUEUED"] * 6


def test_an_overdue_queued_row_with_no_ledger_item_is_retaken(world):
    row = world.add_message(status="QUEUED")
    world.run("message", 160)

    assert (world.sent(), world.status(row)) == ([row], "COMPLETED")


def test_a_queued_row_that_is_moved_earlier_leaves_at_the_dispatchers_next_run(world):
    row = world.add_message(170)
    world.run("message", 10)
    world.sql("UPDATE scheduled_messages SET send_at = %s", world.at())
    world.run("message", 55)
    assert world.sent() == [row]

    world.run("message", 200)
    assert world.sent() == [row]


def test_a_dispatcher_that_dies_midway_loses_nothing(world):
    world.faults.crash("sqs.SendMessageBatch", applied=False)
    rows = [world.add_message() for _ in range(3)]
    world.run("message", 200)

    assert sorted(world.sent()) == rows


def test_a_row_is_repaired_from_the_ledger(world):
    world.faults.crash(LEDGER_WRITE, applied=True, matching="message#done")
    row = world.send_message()
    world.drain("message")
    world.poller.delete(world.poller.collect("message"))
    assert world.status(row) == "PROCESSING"

    world.run("message", 160)
    assert (world.sent(), world.status(row)) == ([row], "COMPLETED")


def test_finished_rows_are_deleted_after_their_retention(world):
    world.configure("messages", delete_rows_after_days=30)
    old = -31 * 86_400
    for status in ("COMPLETED", "CANCELLED", "EXPIRED", "FAILED", "UNKNOWN", "SCHEDULED"):
        world.add_message(old, status=status, created_at=world.at(old))
    world.add_message(old, status="COMPLETED", created_at=world.at(old), sent_at=world.at())
    world.tick("message", "purge")

    kept = [row["status"] for row in world.sql("SELECT status FROM scheduled_messages ORDER BY id")]
    assert kept == ["FAILED", "UNKNOWN", "SCHEDULED", "COMPLETED"]


def test_migrating_adds_the_index_that_the_dispatcher_names(world):
    world.sql(
        "ALTER TABLE scheduled_messages "
        "RENAME INDEX index_scheduled_messages_on_status_and_send_at TO theirs"
    )
    schema.migrate(world.job("message").database)

    assert world.run("message", 1) == []
    assert schema.pending(world.job("message").database) == []
