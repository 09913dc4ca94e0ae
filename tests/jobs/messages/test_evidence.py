"""Twilio's callbacks and SES's events, from the send to the row."""

import json
from urllib.parse import urlencode

import pytest
from pydantic import ValidationError
from twilio.request_validator import RequestValidator

from onceward.admin import worker_checks
from onceward.evidence_handlers import EvidenceHandlers
from onceward.jobs.messages.providers import ses_events
from onceward.jobs.messages.providers.twilio import Twilio
from onceward.jobs.messages.settings import MessageSettings
from onceward.jobs.messages.testing import sending_through
from onceward.testing import Harness
from onceward_ops.operations import display
from tests.support import evidence
from tests.support.api import Client
from tests.support.metrics import emitted
from tests.support.world import context


def hand_in(world, reports, *, drain=True):
    """As Twilio or SNS would, and then Lambda."""
    handlers = EvidenceHandlers(world.job("message"))
    queue = world.job("message").runtime.queue("message", "EVIDENCE")
    bodies = [json.dumps(report) for report in reports if "mail" in report]
    for report in reports:
        if "url" in report:
            assert handlers.answer(evidence.as_event(report), context(15)) == {"statusCode": 204}
            (message,) = queue.receive(60)
            bodies.append(message.body)
    records = [{"messageId": str(n), "body": body} for n, body in enumerate(bodies)]
    assert handlers.take({"Records": records}, context(15)) == {"batchItemFailures": []}
    if drain:
        world.drain("message")


def sent(world, **columns):
    row_id = world.send_message(**columns)
    world.drain("message")
    return row_id


def last_word(world, row_id):
    row = world.row("scheduled_messages", row_id)
    return row["status"], row["delivery_report"], row["delivery_report_code"]


def test_a_callback_settles_a_lost_reply_and_its_last_word_shows_everywhere(world, capsys):
    twilio = evidence.use(world, "twilio")
    twilio.error_code = 30003
    twilio.fail("drop", accept=True)
    row_id = sent(world)
    assert (world.states("message"), world.status(row_id)) == (["submitted"], "PROCESSING")

    hand_in(world, twilio.reports[::-1] * 2)
    world.run("message", 60)

    entry, shown = world.entry("message"), Client(world).get(row_id).json
    assert last_word(world, row_id) == ("COMPLETED", "undelivered", "30003")
    assert (shown["delivery_report"], shown["delivery_report_code"]) == ("undelivered", "30003")
    assert display.state_label(entry) == "done, undelivered"
    assert [(step.kind, step.detail) for step in display.timeline(entry)[-2:]] == [
        ("confirmed", entry.receipt),
        ("undelivered", "30003"),
    ]
    assert (len(twilio.requests), entry.wake_at, world.events("unknown")) == (1, None, [])
    assert emitted(capsys.readouterr().out)["Undelivered"] == [1]


def test_a_send_that_goes_well_stays_small_and_only_its_last_word_is_written(world):
    twilio = evidence.use(world, "twilio")
    sent(world)
    before = world.entry("message")
    hand_in(world, twilio.reports[:1])
    assert world.entry("message") == before

    hand_in(world, twilio.reports[1:])
    (item,) = (item for item in world.items() if "entry" in item)
    assert world.entry("message").delivery == "delivered"
    assert sum(len(name) + len(*value.values()) for name, value in item.items()) < 1024


def test_ses_events_name_the_message_and_keep_no_address(world):
    ses = evidence.use(world, "ses")
    ses.fail("drop", accept=True, times=1)
    rows = [
        sent(world, recipient=f"{box}@simulator.amazonses.com") for box in ("bounce", "complaint")
    ]
    hand_in(world, [*ses.reports, {"eventType": "Send", "mail": {"messageId": "untagged"}}])

    assert [last_word(world, row_id) for row_id in rows] == [
        ("COMPLETED", "bounced", "Permanent/General"),
        ("COMPLETED", "complained", "abuse"),
    ]
    assert {email["ConfigurationSetName"] for email in ses.accepted} == {
        f"onceward-{world.settings['stage']}"
    }
    assert "simulator" not in json.dumps([world.items(), world.logs])


@pytest.mark.parametrize(
    ("event", "word"),
    [
        ({"eventType": "DeliveryDelay"}, None),
        ({"eventType": "Reject", "reject": {"reason": "Bad content"}}, "undelivered"),
        (
            {
                "eventType": "Bounce",
                "bounce": {"bounceType": "Transient", "bounceSubType": "General"},
            },
            "undelivered",
        ),
        ({"eventType": "Complaint", "complaint": {}}, "complained"),
        (
            {"eventType": "Complaint", "complaint": {"complaintFeedbackType": "not-spam"}},
            "delivered",
        ),
    ],
)
def test_each_kind_of_ses_event_is_evidence(event, word):
    mail = {"messageId": "id", "tags": {"onceward_tag": ["tag"]}}
    (found,) = ses_events.evidence_in(json.dumps({**event, "mail": mail}))
    assert (found.tag, found.delivery, found.receipt) == ("tag", word, "id")


def test_a_locked_row_gets_its_last_word_later_and_a_slow_worker_cant_undo_it(world):
    ses = evidence.use(world, "ses")
    row_id = sent(world, recipient="complaint@simulator.amazonses.com")
    hand_in(world, ses.reports[:2], drain=False)
    stale, job = world.entry("message"), world.job("message")
    lock = world.lock("scheduled_messages", row_id)
    hand_in(world, ses.reports[2:])
    lock.commit()
    assert last_word(world, row_id) == ("COMPLETED", None, None)

    world.run("message", 60)
    job._reports.follow([(job.table.load([row_id])[row_id], stale)])
    assert last_word(world, row_id) == ("COMPLETED", "complained", "abuse")


def test_before_the_migration_only_a_teams_own_statement_writes_the_last_word(world):
    twilio = evidence.use(world, "twilio")
    twilio.fail("drop", accept=True, times=1)
    world.sql("ALTER TABLE scheduled_messages DROP delivery_report, DROP delivery_report_code")
    first = sent(world)
    hand_in(world, twilio.reports)
    assert (world.status(first), world.entry("message").wake_at) == ("COMPLETED", None)
    assert Client(world).get(first).json["delivery_report"] is None

    own = "UPDATE scheduled_messages SET subject = :status WHERE id IN :ids"
    world.configure("messages.sql", report=own)
    second = sent(world)
    hand_in(world, twilio.reports[2:])
    assert world.row("scheduled_messages", second)["subject"] == "delivered"


def test_twilios_own_sdk_and_onceward_agree_on_each_signature(world):
    twilio = evidence.use(world, "twilio")
    sent(world)
    url, sdk = twilio.reports[0]["url"], RequestValidator("stand-in")
    fields = {"MessageStatus": "failed", "MessageSid": "SM1", "Body": "안녕 +&=", "Empty": ""}

    def status(signed_url=url, *, to=url, changes=(), signer=sdk):
        headers = {"X-Twilio-Signature": signer.compute_signature(signed_url, fields)}
        report = {"url": to, "body": urlencode(fields | dict(changes)), "headers": headers}
        handlers = EvidenceHandlers(world.job("message"))
        return handlers.answer(evidence.as_event(report), context(15))["statusCode"]

    assert twilio.accepted[0]["StatusCallback"] == f"{url}#rc=3&rp=all"
    assert status() == status(url.replace(".test", ".test:443")) == 204
    assert status(changes={"MessageStatus": "delivered"}) == status(changes={"More": ""}) == 403
    assert status(to=f"{url}A") == status(signer=RequestValidator("another")) == 403
    unknown = url.replace("default", "other")
    assert status(unknown, to=unknown) == 403
    assert world.job("message").runtime.queue("message", "EVIDENCE").backlog() == 2


def test_a_provider_takes_callbacks_in_the_harness():
    job = sending_through(Twilio, **evidence.CHANNELS["twilio"])
    harness = Harness(job, secrets={evidence.TOKEN: "token"})
    harness.receiver.lose_reply()
    harness.send({"recipient": "+15550100"})
    url = f"https://callbacks.test/?receiver=default&onceward_tag={harness.entry().tag}"
    fields = {"MessageStatus": "sent", "MessageSid": "SM1"}
    headers = {"X-Twilio-Signature": RequestValidator("token").compute_signature(url, fields)}

    assert harness.call_back(url, urlencode(fields).encode(), headers) == 204
    assert (harness.state(), harness.entry().receipt) == ("done", "SM1")


def test_the_doctor_recommends_callbacks_and_checks_the_auth_token(world):
    def finding(**settings):
        world.configure("messages.channels.default", **settings)
        (found,) = (
            f for f in worker_checks.check(world.job("message")) if "evidence" in f["check"]
        )
        return found["level"], found["fix"]

    evidence.use(world, "twilio")
    world.resources.put_secret(key := f"{world.resources.name}-key", "SK1:secret")
    assert finding(token_secret=key)[0] == "failed"
    assert finding(auth_token_secret=evidence.TOKEN)[0] == "ok"
    level, fix = finding(callbacks=False)
    assert (level, "callbacks = true" in fix) == ("warning", True)


@pytest.mark.parametrize(
    ("channel", "problem"),
    [
        ({"url": "https://example.com", "callbacks": True}, "webhook sends none"),
        (evidence.CHANNELS["ses"] | {"callbacks": True}, "set events = true"),
        (evidence.CHANNELS["ses"] | {"region": "eu-west-1"}, "remove region"),
    ],
)
def test_evidence_that_could_never_come_is_refused(channel, problem):
    with pytest.raises(ValidationError, match=problem):
        MessageSettings(channels={"default": channel})
