"""With few workers, a backlog's queue messages each carry several ids."""

import json

import pytest

from tests.jobs.messages.test_campaigns import campaign, statuses
from tests.support.faults import LEDGER_WRITE


@pytest.fixture(autouse=True)
def two_workers(world):
    world.configure("messages", max_concurrency=2)


def dispatch(world, size):
    campaign(world, size)
    world.tick("message", "dispatch")
    return world.poller.collect("message")


def sent_once(world, size):
    return len(world.sent()) == len(set(world.sent())) == size == statuses(world)["COMPLETED"]


@pytest.mark.parametrize(("size", "messages"), [(10, 10), (11, 3), (100, 20)])
def test_only_a_backlog_is_packed(world, size, messages):
    assert len(dispatch(world, size)) == messages
    world.drain("message")

    assert sent_once(world, size)


def test_a_team_that_chose_its_batch_size_gets_no_packs(world):
    world.configure("messages", batch_size=10)
    assert len(dispatch(world, 20)) == 20


def test_a_pack_comes_back_for_one_job_and_its_others_arent_repeated(world):
    dispatch(world, 15)
    world.faults.down(LEDGER_WRITE, matching="job#message#3@")
    world.drain("message")
    assert 3 not in world.sent()
    world.faults.heal()
    world.run("message", 60)

    assert sent_once(world, 15)


def test_each_job_of_a_dead_letter_is_kept(world):
    held = list(dispatch(world, 15))
    world.poller.delete(held)
    for each in held:
        world.enqueue(
            "message", each.body, kind="DLQ", attributes=each.message["MessageAttributes"]
        )
    world.tick("message", "reprocess")

    assert world.states("message") == ["waiting"] * 15
    assert world.poller.dead_letters("message") == 0


def test_the_ids_that_the_first_release_would_ignore_are_taken_again(world):
    held = list(dispatch(world, 15))
    world.poller.delete(held)
    world.enqueue("message", *(json.loads(each.body) for each in held))
    world.run("message", 400)

    assert sent_once(world, 15)


def test_a_backlog_keeps_flowing_though_each_batch_meets_a_new_instance(world):
    campaign(world, 230)
    world.tick("message", "dispatch")
    for held in list(world.poller.collect("message"))[4:]:
        held.visible_at += 1  # Lambda's batches are seldom full.
    while world.work("message", instance=world.instance("message")) or world.poller.held:
        world.clock.sleep(1)

    assert sent_once(world, 230)
