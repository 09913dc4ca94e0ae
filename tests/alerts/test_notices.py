"""Each new dead or unknown job is told to a person, in at most one message a minute."""

import json

import pytest

from onceward.alerts import notifier
from onceward.errors import OncewardError
from onceward.ledger import actions
from onceward.ledger.items import item_id
from tests.support.alerts import Alerts
from tests.support.faults import LEDGER_WRITE
from tests.support.metrics import emitted
from tests.support.world import CASE
from tests.worker.test_once_only import by_hand


@pytest.fixture
def alerts(world):
    return Alerts(world, topics=2)


def spoil(world, job, *texts):
    world.enqueue(job, *texts)
    world.drain(job)


def unreported(world, job):
    return [entry.unreported for entry in world.entries(job)]


def test_the_new_troubles_of_all_jobs_make_one_notice_on_each_topic(world, alerts):
    world.standins.provider.fail("drop", accept=True)
    world.send_message()
    world.drain("message")
    spoil(world, "case", *(f"garbage {n}" for n in range(30)))

    (notice,) = alerts.notify()

    stage, text = world.settings["stage"], notice["Message"]
    assert notice["Subject"] == f"onceward {stage}: 31 jobs need a person"
    assert "case: 30 dead" in text
    assert f"24 more. All: `onceward jobs list --job case --state dead --stage {stage}`" in text
    assert "message: 1 unknown" in text
    assert f"`onceward jobs show message {world.entry('message').key} --stage {stage}`" in text
    assert "+15550100" not in text
    assert [copy["Message"] for copy in alerts.published(1)] == [text]
    assert alerts.notify() == []


def test_an_old_unsettled_job_hides_no_new_one_and_its_age_is_counted(world, alerts, capsys):
    spoil(world, "case", "old")
    alerts.notify()
    world.clock.sleep(5 * 3600)
    spoil(world, "case", "new")
    capsys.readouterr()

    (notice,) = alerts.notify()

    old, new = world.entries("case")
    assert new.key in notice["Message"]
    assert old.key not in notice["Message"]
    values = emitted(capsys.readouterr().out)
    assert (values["UnsettledDead"], values["UnsettledUnknown"]) == ([0, 0, 2], [0, 0, 0])
    assert values["OldestUnsettledSeconds"] == [0, 0, pytest.approx(5 * 3600 + 120, abs=30)]


def test_a_run_that_is_delivered_twice_leaves_the_news_to_the_next_minute(world, alerts):
    spoil(world, "case", "first")
    assert len(alerts.notify()) == 1
    spoil(world, "case", "second")

    assert alerts.notify(after=1) == []
    assert len(alerts.notify()) == 1


def test_a_notice_that_one_topic_refused_is_published_again(world, alerts):
    spoil(world, "case", "garbage")
    variables = world.resources.variables
    variables["ONCEWARD_NOTICE_TOPICS"] += "-missing"
    with pytest.raises(OncewardError, match="1 steps failed"):
        alerts.notify()
    assert (len(alerts.published(0)), unreported(world, "case")) == (1, [True])

    variables["ONCEWARD_NOTICE_TOPICS"] = ",".join(alerts.topics)
    alerts.notify()

    assert (len(alerts.published(1)), unreported(world, "case")) == (1, [False])


def test_a_job_that_fails_afresh_during_its_notice_gets_another(world):
    alerts = Alerts(world)
    world.standins.provider.fail(400)
    world.send_message()
    world.drain("message")

    def fail_again():
        by_hand(world, actions.retry)
        world.tick("message", "sweep")
        world.drain("message")

    world.faults.after("sns.Publish", fail_again)

    assert [len(alerts.notify()) for _ in range(3)] == [1, 1, 0]
    assert world.entry("message").attempts == 2


def test_clearing_a_notice_undoes_nothing_that_a_person_did(world):
    alerts = Alerts(world)
    spoil(world, "case", "garbage")
    cancel = world.faults.before(
        LEDGER_WRITE, lambda: by_hand(world, actions.cancel, "case"), matching="case#dead"
    )

    alerts.notify()

    assert cancel.hits
    assert world.states("case") == ["cancelled"]


def test_an_entry_that_cannot_be_read_holds_up_no_other(world, alerts):
    spoil(world, "case", "one", "two")
    newer, other = world.entries("case")
    store = world.runtime().store
    store.patch(item_id("case", newer.key), {"format": {"N": "99"}})

    with pytest.raises(OncewardError):
        alerts.notify()

    (notice,) = alerts.published()
    assert other.key in notice["Message"]
    assert [line["key"] for line in world.events("notice_failed")] == [newer.key]


def test_a_flood_is_told_over_several_minutes_with_the_newest_first(world, alerts, monkeypatch):
    monkeypatch.setattr(notifier, "MOST", 4)
    spoil(world, "case", *"abcde")
    world.clock.sleep(1)
    spoil(world, "case", "newest")

    first, second, third = (alerts.notify() for _ in range(3))

    assert world.entries("case")[-1].key in first[0]["Message"]
    assert ("4 jobs" in first[0]["Subject"], "2 jobs" in second[0]["Subject"]) == (True, True)
    assert third == []


def test_a_key_of_a_users_reaches_slack_as_text(world, alerts):
    world.standins.salesforce.fail(400)
    spoil(world, "case", json.dumps(CASE | {"idempotency_key": "<!channel> & `*hi*`"}))

    alerts.post(*alerts.notify())

    (text,) = alerts.slack()
    assert r"show case $'&lt;\x21channel&gt; &amp; \x60*hi*\x60' --stage" in text
