"""Each provider's requests, checked against its maker's own SDK, and what its answers mean."""

import base64
import json
from email import message_from_string, policy
from urllib.parse import parse_qsl

import pytest
import requests
from pydantic import ValidationError
from standardwebhooks import Webhook
from twilio.http import HttpClient
from twilio.http.response import Response
from twilio.rest import Client

from onceward.jobs.messages.channels import SesChannel
from onceward.ledger.entry import State
from tests.support.metrics import emitted

SID = "AC" + "0" * 32


def outcome(world, **columns):
    world.send_message(**columns)
    world.drain("message")
    entry = world.entries("message")[-1]
    return entry.state, entry.reason


@pytest.mark.parametrize(
    ("statuses", "state"),
    [
        ((200, 202, 204), State.DONE),
        ((401, 403, 408, 429, 503), State.WAITING),
        ((400, 404, 409, 410, 422), State.DEAD),
        ((301, 302, 303), State.UNKNOWN),
        ((500, 502, 504), State.UNKNOWN),
    ],
)
def test_a_webhooks_status_decides_the_outcome(world, statuses, state):
    for status in statuses:
        world.configure(f"messages.channels.c{status}", url=f"{world.standins.url}/provider")
        world.standins.provider.fail(
            status, times=1, headers={"Location": "/provider", "Retry-After": "99"}
        )
        assert outcome(world, channel=f"c{status}") == (state, f"HTTP {status}")
    assert len(world.standins.provider.requests) == len(statuses)


def test_a_webhook_that_reports_failure_inside_a_200_is_believed(world):
    world.configure("messages.channels.default", success_field="header.isSuccessful")
    for body, state in {
        '{"header": {"isSuccessful": true}}': State.DONE,
        '{"header": {"isSuccessful": false}}': State.DEAD,
        '{"header": {"isSuccessful": "true"}}': State.UNKNOWN,
        "<h1>Welcome</h1>": State.UNKNOWN,
    }.items():
        world.standins.provider.fail(200, times=1, body=body)
        assert outcome(world)[0] == state


def test_a_message_waits_while_its_webhook_has_moved(world):
    world.standins.provider.fail(308, times=1, headers={"Location": "/provider/v2?key=SECRET"})
    assert outcome(world) == (State.WAITING, f"HTTP 308 to {world.standins.url}/provider/v2")

    world.standins.provider.fail(200, accept=True, interim=[103])
    world.run("message", 60)
    assert (world.states("message"), len(world.sent())) == ([State.DONE], 1)
    assert "SECRET" not in json.dumps(world.logs)


def test_a_receiver_that_deduplicates_leaves_no_unknown(world):
    world.configure("messages.channels.default", deduplicates_for_seconds=86_400)
    provider = world.standins.provider
    provider.deduplicates_for_seconds = 86_400
    for answer in ("drop", 502, 409):
        provider.fail(answer, accept=True, times=10)
    rows = [world.send_message() for _ in range(10)]
    world.configure("messages", breaker_failures=99)
    world.run("message", 120)

    assert sorted(world.sent()) == rows
    assert world.states("message") == [State.DONE] * 10


def test_the_signature_verifies_and_follows_a_rotation(world):
    world.configure("messages.channels.default", signing_secret="sign", authorization_secret="auth")
    for key in (b"a" * 24, b"b" * 32):
        secret = "whsec_" + base64.b64encode(key).decode()
        world.resources.put_secret("sign", secret + "\n")
        world.resources.put_secret("auth", f"Bearer {len(key)}")
        world.clock.sleep(61)
        outcome(world, body="안녕")

        request = world.standins.provider.requests[-1]
        assert Webhook(secret).verify(request.body, request.headers)["body"] == "안녕"
        assert request.headers["authorization"] == f"Bearer {len(key)}"


def test_a_missing_secret_makes_the_message_wait_with_no_attempt(world):
    world.configure(
        "messages.channels.default", authorization_secret=world.resources.name + "-late"
    )
    state, reason = outcome(world)
    assert (state, world.entry("message").attempts) == (State.WAITING, 0)
    assert "-late" in reason

    world.resources.put_secret(world.resources.name + "-late", "Bearer x")
    world.run("message", 60)
    assert world.states("message") == [State.DONE]


@pytest.fixture
def ses(world):
    world.settings["messages"]["channels"]["default"] = {
        "provider": "ses",
        "sender": "us@example.com",
    }
    return world


def test_ses_accepts_the_email_and_its_id_is_kept(ses):
    ses.session.client("sesv2").create_email_identity(EmailIdentity="us@example.com")
    ses.session.client("sesv2").create_email_identity(EmailIdentity="you@example.com")
    assert (
        outcome(ses, recipient="you@example.com", subject="Hi\r\nBcc: x@example.com")[0] == "done"
    )

    url = f"{ses.resources.backends.endpoint_url}/_ministack/ses/messages"
    with requests.Session() as session:
        session.trust_env = False
        sent = session.get(url, timeout=5).text
    assert ses.entry("message").receipt in sent
    assert "Hi Bcc: x@example.com" in sent


def test_the_ses_request_is_the_one_that_boto3_would_send(ses):
    ses.session.endpoints["sesv2"] = f"{ses.standins.url}/provider"
    outcome(ses, recipient="you@example.com", subject="제목")
    (ours,) = ses.standins.provider.requests
    ses.session.client("sesv2").send_email(**json.loads(ours.body))
    theirs = ses.standins.provider.requests[1]

    assert (ours.path, json.loads(ours.body)) == (theirs.path, json.loads(theirs.body))
    scope = [r.headers["authorization"].partition(",")[0] for r in (ours, theirs)]
    assert scope[0] == scope[1]


def test_every_error_of_the_ses_model_has_the_right_outcome(ses):
    ses.session.endpoints["sesv2"] = f"{ses.standins.url}/provider"
    errors = (
        ses.session.client("sesv2").meta.service_model.operation_model("SendEmail").error_shapes
    )
    dead = set()
    for error in errors:
        headers = {"x-amzn-ErrorType": f"{error.name}:http://internal", "Retry-After": "99"}
        ses.standins.provider.fail(
            error.metadata["error"]["httpStatusCode"], times=1, headers=headers
        )
        channel = error.name.lower()
        ses.configure(
            f"messages.channels.{channel}", **ses.settings["messages"]["channels"]["default"]
        )
        state, reason = outcome(ses, channel=channel, recipient="you@example.com")
        assert reason.endswith(f" {error.name}")
        assert state in {State.DEAD, State.WAITING}
        dead |= {error.name} if state is State.DEAD else set()

    assert dead == {"BadRequestException", "MessageRejected"}


@pytest.mark.parametrize("recipient", ["a@example.com, b@example.com", "a@example.com\nBcc: b@c.d"])
def test_a_recipient_cant_add_another(ses, recipient):
    assert outcome(ses, recipient=recipient) == (State.DEAD, "recipient: isn't one e-mail address")


@pytest.fixture
def twilio(world):
    world.resources.put_secret("twilio", "token")
    world.settings["messages"]["channels"]["default"] = {
        "provider": "twilio",
        "account_sid": SID,
        "sender": "+15550199",
        "token_secret": "twilio",
        "url": f"{world.standins.url}/provider",
    }
    return world


class Recorder(HttpClient):
    def request(self, method, uri, data=None, auth=None, **_):
        self.seen = (uri, {name: str(value) for name, value in data.items()}, ":".join(auth))
        return Response(201, "{}")


@pytest.mark.parametrize(
    "sender", [{"from_": "+15550199"}, {"messaging_service_sid": "MG" + "1" * 32}]
)
@pytest.mark.usefixtures("twilio")
def test_the_twilio_request_is_the_one_that_its_sdk_would_send(world, sender):
    world.configure("messages.channels.default", sender=next(iter(sender.values())))
    world.standins.provider.fail(201, body='{"sid": "SM1"}')
    outcome(world, body="a&To=b 안녕", expires_at=world.at(99_999))
    recorder = Recorder(logger=None, is_async=False)
    Client(SID, "token", http_client=recorder).messages.create(
        to="+15550100", body="a&To=b 안녕", validity_period=36_000, **sender
    )

    (ours,) = world.standins.provider.requests
    assert recorder.seen == (
        "https://api.twilio.com" + ours.path.removeprefix("/provider"),
        dict(parse_qsl(ours.body)),
        base64.b64decode(ours.headers["authorization"].removeprefix("Basic ")).decode(),
    )
    assert world.entry("message").receipt == "SM1"
    assert outcome(world, body="x" * 1601)[0] is State.DEAD


def test_ses_gets_names_and_domains_in_ascii(ses):
    ses.session.endpoints["sesv2"] = f"{ses.standins.url}/provider"
    ses.configure("messages.channels.default", sender="서울 <us@bücher.example>")
    outcome(ses, recipient="you@bücher.example")

    email = json.loads(ses.standins.provider.requests[0].body)
    assert email["FromEmailAddress"] == "=?utf-8?b?7ISc7Jq4?= <us@xn--bcher-kva.example>"
    assert email["Destination"] == {"ToAddresses": ["you@xn--bcher-kva.example"]}
    assert outcome(ses, recipient="민수@example.com")[0] is State.DEAD


@pytest.mark.parametrize(
    ("sender", "name"),
    [
        ("us@example.com", ""),
        ("<us@example.com>", ""),
        ("Example, Inc. <us@example.com>", "Example, Inc."),
        ('"Example, \\"Inc.\\" <1>" <us@example.com>', 'Example, "Inc." <1>'),
        ('The "Best" Shop (Seoul): A\\B; <us@example.com>', 'The "Best" Shop (Seoul): A\\B;'),
        ("Two  spaces<us@example.com> ", "Two  spaces"),
        ("(주)예시,\u3000서울 <us@example.com>", "(주)예시,\u3000서울"),
    ],
)
def test_a_senders_name_and_a_subject_arrive_as_written(ses, sender, name):
    ses.session.endpoints["sesv2"] = f"{ses.standins.url}/provider"
    ses.configure("messages.channels.default", sender=sender)
    subject = " 予約\u3000確認  A\u00a0B\tC "
    outcome(ses, recipient="you@example.com", subject=subject)

    email = json.loads(ses.standins.provider.requests[0].body)
    header = message_from_string(f"From: {email['FromEmailAddress']}", policy=policy.default)[
        "From"
    ]
    assert [(a.display_name, a.addr_spec) for a in header.addresses] == [(name, "us@example.com")]
    assert email["FromEmailAddress"].isascii()
    assert email["Content"]["Simple"]["Subject"]["Data"] == subject


@pytest.mark.parametrize(
    "sender",
    [
        "",
        "Example",
        "Example us@example.com",
        "Example <us@example.com",
        "a@example.com, b@example.com",
        "A <a@example.com>, B <b@example.com>",
        "A\r\nBcc: b@example.com <a@example.com>",
        "민수@example.com",
        "us@bücher..example",
    ],
)
def test_a_sender_that_couldnt_arrive_as_written_is_refused(sender):
    with pytest.raises(ValidationError, match=r"sender\n.* must "):
        SesChannel(provider="ses", sender=sender)


UNVERIFIED = (
    "Email address is not verified. The following identities failed the check in region X: "
)


@pytest.mark.parametrize(
    ("text", "state", "why"),
    [
        (UNVERIFIED + "us@example.com", State.WAITING, ": the sender isn't verified"),
        (
            UNVERIFIED + "PRIVATE.us@example.com, Us <us@example.com>",
            State.WAITING,
            ": the sender isn't verified",
        ),
        ("Email address is not verified.", State.WAITING, ": the sender isn't verified"),
        (UNVERIFIED + "PRIVATE.us@example.com", State.DEAD, ": the recipient isn't verified"),
        ("Message contains a virus: PRIVATE", State.DEAD, ""),
    ],
)
def test_an_unverified_sender_waits_and_an_unverified_recipient_doesnt(ses, text, state, why):
    ses.session.endpoints["sesv2"] = f"{ses.standins.url}/provider"
    ses.standins.provider.fail(
        400, headers={"x-amzn-ErrorType": "MessageRejected"}, body=json.dumps({"message": text})
    )

    reason = f"HTTP 400 MessageRejected{why}"
    assert outcome(ses, recipient="PRIVATE.us@example.com") == (state, reason)
    assert "PRIVATE" not in json.dumps(ses.logs)


def twilio_error(code):
    return json.dumps({"code": code, "message": "PRIVATE"})


@pytest.mark.parametrize(
    ("status", "code", "state", "reason"),
    [
        (400, 21610, State.DEAD, "HTTP 400 21610"),
        (400, 21606, State.WAITING, "HTTP 400 21606: the sender can't send this message"),
        (401, 20003, State.WAITING, "HTTP 401 20003"),
        (500, 21606, State.UNKNOWN, "HTTP 500 21606"),
        (400, "PRIVATE +15550100", State.DEAD, "HTTP 400"),
    ],
)
def test_twilios_code_is_in_the_reason_and_tells_whose_trouble_it_is(
    twilio, status, code, state, reason
):
    twilio.standins.provider.fail(status, body=twilio_error(code))

    assert outcome(twilio) == (state, reason)
    assert "PRIVATE" not in json.dumps(twilio.logs)


def test_a_wrong_sender_raises_the_alarms_and_its_messages_leave_once_it_is_fixed(twilio, capsys):
    provider = twilio.standins.provider
    provider.fail(400, matching="15550199", body=twilio_error(21606))
    provider.fail(201, body='{"sid": "SM1"}')
    for _ in range(6):
        twilio.send_message()
    twilio.run("message", 120)

    metrics = emitted(capsys.readouterr().out)
    assert twilio.states("message") == [State.WAITING] * 6
    assert max(metrics["OpenBreakers"]) == 1
    assert max(metrics["FailingSeconds"]) > 0

    twilio.configure("messages.channels.default", sender="+15550177")
    twilio.run("message", 600)
    assert twilio.states("message") == [State.DONE] * 6
    assert sum("15550177" in request.body for request in provider.requests) == 6
