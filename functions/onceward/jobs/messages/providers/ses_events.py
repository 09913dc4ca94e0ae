"""The evidence in the events that an SES configuration set publishes."""

import json
from typing import Any

from onceward import TAG, Evidence, OncewardError


def evidence_in(body: str) -> list[Evidence]:
    """SES has taken any message that it reports on, so every kind of event is evidence."""
    try:
        mail = (event := json.loads(body))["mail"]
    except (ValueError, KeyError, TypeError):
        raise OncewardError(f"it has no {TAG}, and isn't an event of SES") from None
    tags = mail.get("tags", {}).get(TAG, ())
    return [Evidence(tag, *_last_word(event), receipt=mail["messageId"]) for tag in tags]


def _last_word(event: dict[str, Any]) -> tuple[Any, str | None]:
    """The codes are SES's own words. A mail server's text would name the recipient."""
    match event:
        case {"eventType": "Delivery"}:
            return "delivered", None
        case {"eventType": "Reject"}:
            return "undelivered", "Reject"
        case {"eventType": "Bounce", "bounce": {"bounceType": kind, "bounceSubType": cause}}:
            # An out-of-office reply is a transient bounce too, and mustn't outrank its delivery.
            return "undelivered" if kind == "Transient" else "bounced", f"{kind}/{cause}"
        case {"eventType": "Complaint", "complaint": {"complaintFeedbackType": "not-spam"}}:
            return "delivered", None
        case {"eventType": "Complaint", "complaint": complaint}:
            return "complained", complaint.get("complaintFeedbackType")
    return None, None
