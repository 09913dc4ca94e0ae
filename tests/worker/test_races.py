"""Narrow races and double faults in the protocol, each in its smallest form."""

import pytest

from onceward.core.settings import DAY
from onceward.jobs.cases.job import CaseJob
from onceward.jobs.messages.table import MessageTable
from onceward.ledger import actions
from onceward.ledger.entry import State
from onceward.mysql.database import DatabaseError
from tests.support.faults import LEDGER_WRITE, Crash
from tests.support.world import CASE
from tests.worker.test_once_only import CLAIM, DONE, by_hand


def take_over(world):
    """Let the lease run out, and have another instance notice."""
    world.clock.sleep(100)
    world.tick("message", "sweep")
    world.work("message", instance=world.instance("message"))


@pytest.mark.parametrize("claim", ["confirmed", "unconfirmed"])
def test_an_outcome_outlives_a_blip_of_both_the_ledger_and_the_queue(world, claim):
    def blip():
        world.faults.down("dynamodb", times=6)
        world.faults.down("sqs", times=1000)

    if claim == "confirmed":
        world.faults.after(LEDGER_WRITE, blip, **CLAIM)
    else:
        world.faults.lose_reply(LEDGER_WRITE, meanwhile=blip)
    row = world.send_message()
    world.work("message")
    world.faults.heal()
    world.run("message", 600)

    assert (world.sent(), world.states("message")) == ([row], [State.DONE])


def test_an_outcome_that_the_reprocessor_records_reaches_the_row(world):
    world.faults.down(LEDGER_WRITE, times=3, **DONE)
    row = world.send_message()
    world.work("message")
    (report,) = world.poller.collect("message")
    report.visible_at += 200
    report.receives = 3
    take_over(world)
    assert world.status(row) == "UNKNOWN"

    world.run("message", 400)
    assert (world.status(row), world.entry("message").wake_at) == ("COMPLETED", None)


def test_a_late_report_reaches_the_row_though_its_worker_dies_next(world):
    def freeze_then_write_and_die(_request, send):
        take_over(world)
        world.poller.delete(world.poller.collect("message"))
        world.faults.crash(LEDGER_WRITE, applied=True, skip=1, **DONE)
        return send()

    world.faults.on(LEDGER_WRITE, freeze_then_write_and_die, **DONE)
    row = world.send_message()
    world.work("message")
    assert (world.states("message"), world.status(row)) == ([State.DONE], "UNKNOWN")

    world.run("message", 120)
    assert (world.status(row), world.entry("message").wake_at) == ("COMPLETED", None)


def test_a_late_report_on_an_erased_job_leaves_no_due_mark(world):
    def freeze():
        take_over(world)
        by_hand(world, actions.erase)
        world.faults.crash(LEDGER_WRITE, applied=True, skip=1, **DONE)

    world.faults.before(LEDGER_WRITE, freeze, **DONE)
    world.send_message()
    world.run("message", 600)

    assert (world.entry("message").state, world.entry("message").wake_at) == (State.DONE, None)


def test_a_job_that_was_given_up_stops_crashing_workers(world, monkeypatch):
    job, crashes = world.job("message"), []
    prepare = job.prepare

    def poison(deliveries, *, starting):
        if starting:
            crashes.append(world.clock.now())
            raise Crash
        return prepare(deliveries, starting=starting)

    monkeypatch.setattr(job, "prepare", poison)
    world.send_message()
    world.run("message", 8 * DAY, every=DAY / 2)
    crashes.clear()
    world.run("message", 2 * DAY, every=DAY / 2)

    assert (world.states("message"), crashes) == ([State.DEAD], [])


def test_a_worker_that_saw_no_record_doesnt_cancel_a_later_request(world):
    def the_record_appears_and_is_requested():
        world.clock.sleep(1)
        assert world.add_record() == 1
        world.enqueue("flush", {"record_id": 1, "accept_delay": True})
        world.work("flush", instance=world.instance("flush"))

    world.enqueue("flush", {"record_id": 1}, sent_at=world.clock.now() - 20)
    world.faults.before("dynamodb", the_record_appears_and_is_requested, matching="job#flush#1")
    world.run("flush", 120)

    assert len(world.file(1)["features"]) == 1


def test_a_row_is_missing_only_if_it_was_looked_for_late_enough(world, monkeypatch):
    table = world.job("message").table
    load = table.load

    def freeze_after_reading(ids):
        monkeypatch.undo()
        rows = load(ids)
        world.add_message(id=7)
        world.clock.sleep(150)
        return rows

    monkeypatch.setattr(table, "load", freeze_after_reading)
    world.enqueue("message", {"id": 7})
    world.work("message")
    world.run("message", 60)

    assert (world.sent(), world.states("message")) == ([7], [State.DONE])


def test_a_confirmation_reaches_the_records_of_a_job_that_has_some(world):
    shown = []

    class MirroredCase(CaseJob):
        def sync_records(self, results):
            shown.extend(entry.state for _, entry in results)
            return set()

    world.job_classes["case"] = MirroredCase
    world.enqueue("case", CASE)
    world.run("case", 180)

    assert (shown, world.entry("case").wake_at) == ([State.SUBMITTED, State.DONE], None)


def test_a_deadline_that_is_being_extended_doesnt_expire_the_message(world):
    row = world.send_message(due_in=-10, expires_at=world.at(-1))
    application = world.lock("scheduled_messages", row)
    application.query("UPDATE scheduled_messages SET expires_at = NULL")
    world.work("message")
    application.commit()
    world.run("message", 60)

    assert (world.sent(), world.status(row)) == ([row], "COMPLETED")


@pytest.mark.parametrize("writer", ["worker", "dispatcher"])
def test_a_slow_writer_doesnt_leave_an_old_state_on_the_row(world, monkeypatch, writer):
    def settle_it_meanwhile(table, results):
        if not (results := list(results)):
            return set()
        monkeypatch.undo()
        world.standins.provider.fail(400)
        by_hand(world, actions.resolve_not_delivered)
        world.tick("message", "sweep")
        world.work("message", instance=world.instance("message"))
        return table.follow(results)

    world.standins.provider.fail("drop", times=1)
    row = world.send_message()
    if writer == "dispatcher":
        world.work("message")
        world.sql("UPDATE scheduled_messages SET status = 'PROCESSING'")
        world.clock.sleep(100)
    monkeypatch.setattr(MessageTable, "follow", settle_it_meanwhile)
    world.run("message", 180)

    assert (world.states("message"), world.status(row)) == ([State.DEAD], "FAILED")


def test_wake_ups_dont_pile_up_while_a_jobs_database_is_down(world, monkeypatch):
    def down(*_, **__):
        raise DatabaseError("MySQL error 2003")

    world.standins.provider.fail(503, times=1)
    row = world.send_message()
    world.work("message")
    monkeypatch.setattr(world.job("message").database, "rows", down)
    world.run("message", 3600)
    assert len(world.poller.collect("message")) + world.poller.dead_letters("message") <= 4

    monkeypatch.undo()
    world.run("message", 1000)
    assert world.sent() == [row]
