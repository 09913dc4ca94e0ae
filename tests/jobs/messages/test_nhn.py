"""NHN Cloud's requests as its guides give them, and what each of its answers means."""

import pytest

from onceward.jobs.messages.providers.nhn import AlimTalk, Sms
from onceward.jobs.messages.testing import sending_through
from onceward.testing import Harness, check_faults
from onceward_ops.standins.nhn import Nhn
from tests.support.standins import answered_by

CHANNEL = {"app_key": "app", "key_secret": "nhn", "sender": "1588-0000"}
SMS = sending_through(Sms, provider="nhn_sms", **CHANNEL)
TALK = sending_through(AlimTalk, provider="nhn_alimtalk", **CHANNEL)
SECRETS = {"nhn": "key"}
FIELDS = {"template": "ORDER", "variables": {"이름": "김"}}
ORDER = {"recipient": "+82 10-1234-5678", "provider_fields": FIELDS}


def harness_for(job, nhn=None):
    harness = Harness(job, secrets=SECRETS)
    answered_by(nhn or Nhn(), harness)
    return harness


def test_a_template_goes_with_its_variables_and_the_reference():
    sms, talk = harness_for(SMS), harness_for(TALK)
    to = [{"recipientNo": "01012345678", "templateParameter": {"이름": "김"}}]
    for harness, path, fields in (
        (sms, "sms/v3.0/appKeys/app/sender/sms", {"sendNo": "15880000", "templateId": "ORDER"}),
        (talk, "v2.3/appkeys/app/messages", {"senderKey": "1588-0000", "templateCode": "ORDER"}),
    ):
        harness.send(ORDER)
        (request,), entry = harness.receiver.requests, harness.entry()
        assert (entry.state, entry.receipt) == ("done", "request-1")
        assert request.url.endswith(path)
        assert request.headers["x-secret-key"] == "key"
        assert request.json == {**fields, "recipientList": to, "senderGroupingKey": entry.reference}
    assert request.headers["x-nc-api-idempotency-key"] == entry.reference


@pytest.mark.parametrize(
    ("message", "goes"),
    [
        ({"body": "가" * 45}, "sms"),
        ({"body": "가" * 46, "subject": "제목"}, "mms"),
        ({"provider_fields": {"template": "LONG", "lms": True}}, "mms"),
        ({"body": "a" * 200, "subject": "Hi", "recipient": "+15550100"}, "sms"),
        ({"body": "가" * 46}, "subject: an LMS, over 90 bytes, needs one"),
        ({"body": "가" * 1001, "subject": "제목"}, "body: an LMS takes 2,000 bytes of EUC-KR"),
        ({"body": "Hi", "recipient": "nobody"}, "HTTP 200 -2019"),
    ],
)
def test_a_text_is_never_cut_short_and_either_kind_can_be_looked_up(message, goes):
    harness = harness_for(SMS, nhn := Nhn())
    if is_sent := goes in {"sms", "mms"}:
        harness.receiver.lose_reply()
    harness.send({"recipient": "01012345678", **message})
    harness.advance(minutes=1)

    entry = harness.entry()
    assert (entry.state, entry.reason) == (("done", "confirmed") if is_sent else ("dead", goes))
    assert [sent["kind"] for sent in nhn.accepted] == [goes] * is_sent


@pytest.mark.parametrize(
    ("job", "status", "header", "outcome"),
    [
        (SMS, 200, {"isSuccessful": False, "resultCode": -2312}, "not_delivered"),
        (SMS, 200, {"isSuccessful": False, "resultCode": -1005}, "rejected"),
        (SMS, 200, {"isSuccessful": False, "resultCode": -2021}, "maybe_delivered"),
        (TALK, 200, {"isSuccessful": False, "resultCode": -1005}, "not_delivered"),
        (TALK, 200, {"isSuccessful": False, "resultCode": -3003}, "rejected"),
        (TALK, 200, {"isSuccessful": False, "resultCode": -9999}, "maybe_delivered"),
        (TALK, 200, {"isSuccessful": True, "resultCode": 0}, "maybe_delivered"),
        (TALK, 200, None, "maybe_delivered"),
        (TALK, 503, None, "not_delivered"),
    ],
)
def test_the_body_decides_the_outcome(job, status, header, outcome):
    harness = harness_for(job)
    harness.receiver.answer(status, {"header": header}, acts=False)
    harness.send(ORDER)

    assert harness.history()[2] == outcome


def test_the_error_for_a_repeat_is_no_proof_of_a_send():
    harness = harness_for(TALK, nhn := Nhn())
    harness.receiver.lose_reply()
    harness.send(ORDER | {"recipient": "nobody"})
    harness.advance(minutes=30)

    assert any("-1005" in event.detail for event in harness.entry().history)
    assert (harness.state(), nhn.accepted) == ("unknown", [])


def test_a_search_that_lags_leads_to_no_second_message():
    nhn = Nhn()
    nhn.search_lag_seconds = 700
    harness = harness_for(TALK, nhn)
    harness.receiver.lose_reply()
    harness.send(ORDER)
    harness.advance(minutes=14)

    assert (harness.state(), len(nhn.accepted)) == ("done", 1)


@pytest.mark.parametrize("job", [SMS, TALK])
def test_whatever_arrives_ends_done(job):
    runs = check_faults(job, ORDER, secrets=SECRETS, setup=lambda h: answered_by(Nhn(), h))

    assert {run.state for run in runs if run.effects} == {"done"}
