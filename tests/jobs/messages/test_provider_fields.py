"""A provider's own fields, from the API or a plain INSERT to the provider's request."""

import json
from email import message_from_string, policy

import pytest

from onceward.jobs.messages import columns, schema
from onceward.jobs.messages.admin import MessageAdmin
from tests.support.api import HELLO, Client

FIELDS = {"template": "order", "variables": {"이름": '김 "😀"\n', "count": 2}}
OWN_ROWS = f"SELECT {', '.join(columns.REQUIRED['rows'])} FROM scheduled_messages WHERE id IN :ids"


def test_they_reach_the_provider_and_count_in_a_repeat(world):
    api = Client(world)
    first = api.post(HELLO | {"provider_fields": FIELDS}, key="k").json
    plain = api.post(HELLO).json
    world.drain("message")

    sent = {each["id"]: each for each in world.standins.provider.accepted}
    assert sent[first["id"]]["provider_fields"] == first["provider_fields"] == FIELDS
    assert api.get(first["id"]).json["provider_fields"] == FIELDS
    assert ("provider_fields" in sent[plain["id"]], plain["provider_fields"]) == (False, {})
    reordered = dict(reversed(FIELDS.items()))
    assert api.post(HELLO | {"provider_fields": reordered}, key="k").json["id"] == first["id"]
    assert api.post(HELLO | {"provider_fields": {"template": "other"}}, key="k").status == 422

    deep = json.loads("[" * 101 + "]" * 101)
    for unfit in ([], *({"a": a} for a in (deep, float("nan"), 2**64, "\ud800", "x" * 2**20))):
        assert api.post(HELLO | {"provider_fields": unfit}).fields == (422, "provider_fields")


@pytest.mark.parametrize("lacking", ["the table", "messages.sql.rows"])
def test_they_are_refused_while_no_worker_would_read_them(world, lacking):
    if lacking == "the table":
        world.sql("ALTER TABLE scheduled_messages DROP provider_fields")
    else:
        world.configure("messages.sql", rows=OWN_ROWS)
    api = Client(world)

    assert api.post([HELLO, HELLO | {"provider_fields": FIELDS}]).fields == (
        503,
        "[1].provider_fields",
    )
    row = api.reserve()
    world.drain("message")
    assert world.sent() == [row]
    assert MessageAdmin(world.runtime(), api.api.database).scrub([world.entry("message").key]) == 1
    schema.migrate(api.api.database)
    status = api.post(HELLO | {"provider_fields": FIELDS}).status
    assert status == (201 if lacking == "the table" else 503)


def test_a_teams_own_statement_can_build_them(world):
    built = OWN_ROWS.replace(" FROM", ", JSON_OBJECT('to', recipient) AS provider_fields FROM")
    world.configure("messages.sql", rows=built)
    world.send_message()
    world.drain("message")

    assert world.standins.provider.accepted[0]["provider_fields"] == {"to": "+15550100"}


def test_an_email_has_both_parts_and_a_reply_to_and_no_field_is_ignored(world):
    channel = {"provider": "ses", "sender": "us@example.com", "reply_to": "help@example.com"}
    world.settings["messages"]["channels"]["default"] = channel
    world.session.endpoints["sesv2"] = f"{world.standins.url}/provider"
    for fields in (
        {"html": "<p>안녕</p>", "reply_to": "김, 지원 <kim@example.com>"},
        {"html": None},
        {"reply_to": "a@example.com\r\nBcc: b@example.com"},
        {"htlm": "<p>"},
        {"html": 1},
        [],
    ):
        world.send_message(recipient="you@example.com", provider_fields=json.dumps(fields))
        world.drain("message")

    rich, plain = (json.loads(request.body) for request in world.standins.provider.requests)
    parts = {kind: part["Data"] for kind, part in rich["Content"]["Simple"]["Body"].items()}
    assert parts == {"Text": "Hello", "Html": "<p>안녕</p>"}
    headers = message_from_string(f"Reply-To: {rich['ReplyToAddresses'][0]}", policy=policy.default)
    (address,) = headers["Reply-To"].addresses
    assert (address.display_name, address.addr_spec) == ("김, 지원", "kim@example.com")
    assert list(plain["Content"]["Simple"]["Body"]) == ["Text"]
    assert plain["ReplyToAddresses"] == ["help@example.com"]
    world.session.client("sesv2").send_email(**rich)  # The SDK checks it against SES's model.
    assert [(e.state, e.reason.partition(",")[0]) for e in world.entries("message")[2:]] == [
        ("dead", "provider_fields.reply_to: must be one address"),
        ("dead", "provider_fields: this channel takes html"),
        ("dead", "provider_fields.html: must be a str"),
        ("dead", "provider_fields: isn't a JSON object"),
    ]
