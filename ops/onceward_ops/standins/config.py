"""The settings that point a stage at the stand-ins."""

import json
from typing import Any

ORG_ID = "00D000000000001"
REFERENCE_FIELD_ID = "00N000000000001"
REFERENCE_FIELD_NAME = "Onceward_Reference__c"
CLIENT = {"client_id": "stand-in", "client_secret": "stand-in"}

# Holds the address of the stand-in Slack, which differs from stack to stack.
SLACK_SECRET = "onceward/stand-in/slack"
SECRETS = {"onceward/stand-in/salesforce": json.dumps(CLIENT)}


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
