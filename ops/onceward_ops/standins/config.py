"""The settings that point a stage at the stand-ins."""

import json
from typing import Any

ORG_ID = "00D000000000001"
REFERENCE_FIELD_ID = "00N000000000001"
REFERENCE_FIELD_NAME = "Onceward_Reference__c"
CLIENT = {"client_id": "stand-in", "client_secret": "stand-in"}

# Holds the address of the stand-in Slack, which differs from stack to stack.
SLACK_SECRET = "onceward/stand-in/slack"
SECRETS = {
    "onceward/stand-in/salesforce": json.dumps(CLIENT),
    "onceward/stand-in/twilio": "stand-in",
}


def channel(base_url: str) -> dict[str, Any]:
    return {"provider": "webhook", "url": f"{base_url}/provider"}


def cases(base_url: str) -> dict[str, Any]:
    return {
        "org_id": ORG_ID,
        "url": f"{base_url}/servlet/servlet.WebToCase?encoding=UTF-8",
        "confirmation": {
            "instance_url": base_url,
            "credentials_secret": "onceward/stand-in/salesforce",
            "reference_field_id": REFERENCE_FIELD_ID,
            "reference_field_name": REFERENCE_FIELD_NAME,
        },
    }


def tables_for(given: dict[str, Any], base_url: str) -> dict[str, Any]:
    """The tables that put a stand-in in the place of each receiver that has no address."""
    channels = {
        name: {"url": f"{base_url}/{stand_in}"}
        for name in _table(given, "messages", "channels")
        if (stand_in := _stand_in_for(_table(given, "messages", "channels", name)))
    }
    default = _table(given, "messages", "channels", "default")
    if "url" not in default and default.get("provider", "webhook") == "webhook":
        channels["default"] = channel(base_url)
    tables: dict[str, Any] = {"messages": {"channels": channels}} if channels else {}
    if "url" not in _table(given, "cases"):
        tables["cases"] = cases(base_url)
    return tables


def mistakes(given: dict[str, Any]) -> list[str]:
    """What a receiver with an address of its own lacks, since it gets no stand-in's settings."""
    own = _table(given, "cases")
    if "url" in own and own.get("enabled", True) and "org_id" not in own:
        return ["cases.org_id: is missing; a cases.url of your own needs it"]
    return []


def _stand_in_for(table: dict[str, Any]) -> str | None:
    """Solapi's class is the team's own, so it is known by its name, in whatever module."""
    provider = str(table.get("provider")).rpartition(":")[2]
    # The real Twilio couldn't call back to this machine, and the emulator's SES has no events.
    if provider in {"twilio", "ses"} and (table.get("callbacks") or table.get("events")):
        return provider
    return {"nhn_sms": "nhn", "nhn_alimtalk": "nhn", "Solapi": "solapi"}.get(provider)


def _table(tables: Any, *path: str) -> dict[str, Any]:
    for key in path:
        tables = tables.get(key) if isinstance(tables, dict) else None
    return tables if isinstance(tables, dict) else {}
