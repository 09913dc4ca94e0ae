"""Which triggers are one case, and what is posted."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from urllib.parse import parse_qsl

import pytest

from onceward.core.job import idempotency_key
from onceward.jobs.cases import windows
from onceward.jobs.cases.payload import CaseTrigger
from onceward.ledger.entry import State
from onceward_ops.standins import config
from tests.support.faults import LEDGER_WRITE
from tests.support.world import CASE


def posts(world):
    return world.standins.salesforce.requests


def test_the_form_is_posted_as_salesforce_reads_it(world):
    form = {
        "subject": "도면 & plan=1 🙂",
        "tags": ["a", 2, None],
        "urgent": True,
        "spam": False,
        "phone": None,
        "area": 0.00001,
        "count": 0,
        "orgid": "00Dother",
        "retURL": "https://example.com",
    }
    world.configure("cases", confirmation="off")
    world.enqueue("case", CASE | {"case_form": form})
    world.drain("case")

    assert posts(world)[0].headers["content-type"].startswith("application/x-www-form-urlencoded")
    assert world.standins.salesforce.accepted == [
        {
            "subject": "도면 & plan=1 🙂",
            "tags": "a;2",
            "urgent": "1",
            "area": "0.00001",
            "count": "0",
            "orgid": config.ORG_ID,
            "CaseNumber": "00001001",
        }
    ]
    entry = world.entry("case")
    assert (entry.state, entry.reason) == (State.DONE, "HTTP 200, unconfirmed")


RAILS_FORM = {
    "tags": ["", "A", " ", "B", ""],
    "none": [""],
    "description": ";A;;B",
    "debug": 1,
    "debugEmail": "me@example.com",
    "Encoding": "EUC-KR",
}


@pytest.mark.parametrize(
    "body",
    [
        CASE | {"case_form": RAILS_FORM},
        {"caseForm": json.dumps(RAILS_FORM), "caseType": "t", "modelType": "M", "modelId": 1},
        {"class": "CaseWorker", "args": [RAILS_FORM, "t", "M", 1]},
    ],
    ids=["object", "text", "sidekiq"],
)
def test_blank_choices_and_instructions_arent_posted_at_any_try(world, body):
    world.configure("cases", confirmation="off")
    world.standins.salesforce.fail(503, times=1, headers={"Retry-After": "1000"})
    world.enqueue("case", body)
    world.run("case", 1300, every=300)

    form = {"tags": "A;B", "none": "", "description": ";A;;B", "orgid": config.ORG_ID}
    assert [dict(parse_qsl(p.body, keep_blank_values=True)) for p in posts(world)] == [form] * 2


def test_what_isnt_posted_still_counts_in_the_digest_and_the_stored_form():
    """These are the first release's values. With others, a redelivered case is posted twice."""
    case = CaseTrigger(**CASE | {"case_form": RAILS_FORM})

    assert case.digest(with_form=True) == "1484b958ec23be267a40"
    assert case.model_dump() == CASE | {
        "case_form": RAILS_FORM | {"tags": ";A; ;B;", "none": "", "debug": "1"},
        "idempotency_key": None,
    }


def test_a_form_of_nothing_but_instructions_makes_no_empty_case(world):
    world.enqueue("case", CASE | {"case_form": {"debug": 1}})
    world.drain("case")

    assert (world.states("case"), posts(world)) == ([State.DEAD], [])


def test_a_form_cant_replace_its_reference(world):
    field, another_field = config.REFERENCE_FIELD_ID, "00N000000000002"
    names = (field, f"{field}EAA", config.REFERENCE_FIELD_NAME.lower(), another_field)
    world.enqueue("case", CASE | {"case_form": dict.fromkeys(names, "mine")})
    world.drain("case")

    assert sorted(parse_qsl(posts(world)[0].body)) == [
        (field, idempotency_key(world.entry("case"))),
        (another_field, "mine"),
        ("orgid", config.ORG_ID),
    ]


@pytest.mark.parametrize("query", ["orgId=00D1", "orgId=00D1&encoding=EUC-KR"])
def test_a_post_says_that_it_is_utf_8_whatever_the_url(world, query):
    world.configure("cases", url=f"{world.standins.url}/servlet/servlet.WebToCase?{query}")
    world.enqueue("case", CASE)
    world.drain("case")

    assert posts(world)[0].path == "/servlet/servlet.WebToCase?orgId=00D1&encoding=UTF-8"


def test_one_case_whatever_the_key_order_or_envelope(world):
    form = {"subject": "a", "urgent": True}
    arguments = [json.dumps({"urgent": "1", "subject": "a"}), "update", "Floorplan", "87830"]
    for body in (
        CASE | {"case_form": form, "case_type": "update"},
        {"modelId": "87830", "modelType": "Floorplan", "caseType": "update", "caseForm": form},
        {"class": "CaseWorker", "args": arguments},
    ):
        world.enqueue("case", body)
        world.run("case", 10)

    assert len(posts(world)) == 1
    duplicates = [
        event.detail for event in world.entry("case").history if event.kind == "duplicate"
    ]
    assert duplicates == ["", "CaseWorker"]


@pytest.mark.parametrize(("apart", "cases"), [(599, 1), (-599, 1), (601, 2), (-601, 2), (3600, 2)])
def test_the_window_compares_the_times_of_the_triggers(world, apart, cases):
    first = world.clock.now() - 7200
    for sent_at in (first, first + apart):
        world.enqueue("case", CASE, sent_at=sent_at)
        world.drain("case")

    references = {case[config.REFERENCE_FIELD_ID] for case in world.standins.salesforce.accepted}
    assert len(posts(world)) == len(references) == cases


def test_a_trigger_keeps_its_first_time_through_the_dlq_and_the_queue(world):
    world.enqueue("case", CASE)
    world.run("case", 10)
    world.enqueue("case", CASE, kind="DLQ")
    world.clock.sleep(2 * 86_400)
    # It can't be placed yet, so it goes round the queue and gets a new SentTimestamp.
    world.faults.down(LEDGER_WRITE, matching="window#", times=3)
    world.tick("case", "reprocess")
    assert len(world.poller.collect("case")) == 1
    world.run("case", 1000)

    assert len(posts(world)) == 1
    assert len(world.events("duplicate")) == 1


def test_racing_triggers_agree_on_one_window(world):
    values, now = world.runtime().values, world.clock.now()
    with ThreadPoolExecutor(10) as pool:
        openers = set(
            pool.map(lambda n: windows.opener(values, "x", now + n, 600, 9999), range(30))
        )

    assert len(openers) == 1


@pytest.mark.parametrize(("one_per_model", "cases"), [(False, 2), (True, 1)])
def test_a_different_form_is_a_different_case_unless_one_per_model(world, one_per_model, cases):
    world.configure("cases.types.floorplan_update_case", one_per_model=one_per_model)
    world.enqueue("case", CASE, CASE | {"case_form": {"subject": "other"}})
    world.drain("case")

    assert len(posts(world)) == cases


@pytest.mark.parametrize("key", [None, "", "  "])
def test_jobs_with_a_blank_key_arent_taken_for_each_other(world, key):
    world.enqueue("case", *(CASE | {"model_id": n, "idempotency_key": key} for n in (1, 2)))
    world.drain("case")

    assert len(posts(world)) == 2


@pytest.mark.parametrize("together", [False, True])
def test_an_explicit_key_with_other_content_is_an_error(world, together):
    keyed, other = CASE | {"idempotency_key": "k"}, CASE | {"idempotency_key": "k", "model_id": 1}
    for body in (keyed, other, keyed):
        world.enqueue("case", body)
        if not together:
            world.run("case", 3600, every=1800)
    world.run("case", 61)

    assert len(posts(world)) == 1
    case, conflict = world.entries("case")
    assert (case.key, case.state, conflict.state) == ("k", State.DONE, State.DEAD)
    assert json.loads(conflict.body) == other
    assert "other content" in conflict.reason


def test_a_post_that_wasnt_delivered_is_retried_after_about_1_2_and_4_seconds(world):
    world.standins.salesforce.fail(503, times=4)
    world.enqueue("case", CASE)
    world.run("case", 60)

    waits = [later.at - earlier.at for earlier, later in pairwise(posts(world))]
    assert len(waits) == 4
    assert all(wait >= 0.75 * planned for wait, planned in zip(waits, (1, 2, 4, 15), strict=True))


def test_is_processed_with_an_exception_is_a_rejection(world):
    failure = "true Exception:common.exception.SalesforceGenericException"
    world.standins.salesforce.fail(200, headers={"Is-Processed": failure})
    world.enqueue("case", CASE)
    world.run("case", 120)

    assert (world.states("case"), len(posts(world))) == ([State.DEAD], 1)
    assert failure in [event.answer for event in world.entry("case").history]


def test_logs_name_the_model_and_the_company_but_no_other_form_value(world, capsys):
    world.standins.salesforce.fail(503, times=1, body="PRIVATE")
    form = {"company": "Acme", "subject": "PRIVATE", "email": "PRIVATE@example.com"}
    world.enqueue("case", *[CASE | {"case_form": form}] * 2)
    world.run("case", 70)
    about_the_job = list(world.logs)
    world.enqueue("case", CASE | {"case_form": {"subject": {"PRIVATE": 1}}}, "PRIVATE")
    world.drain("case")

    assert len(about_the_job) >= 6
    for line in about_the_job:
        assert line.keys() >= {"job", "key", "case_type", "model_type", "attempt"}
        assert (line["model_id"], line["company"]) == (87830, "Acme")
    assert "PRIVATE" not in json.dumps(world.logs) + capsys.readouterr().out


def test_early_hints_change_neither_a_post_nor_its_look_up(world):
    for receiver in (world.standins.salesforce, world.standins.salesforce_api):
        receiver.act = lambda request, act=receiver.act: replace(act(request), interim=(103,))
    world.enqueue("case", CASE)
    world.drain("case")
    assert world.states("case") == [State.SUBMITTED]

    world.run("case", 130)
    assert (world.entry("case").state, world.entry("case").receipt) == (State.DONE, "00001001")
