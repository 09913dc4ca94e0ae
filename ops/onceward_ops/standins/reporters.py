"""Twilio and SES, which report what came of each message that they took.

They report only to the local emulator, whatever address a message names.
"""

import base64
import hmac
import json
import threading
import uuid
from abc import ABC, abstractmethod
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import boto3
import requests

from onceward_infra.names import LOCAL_REGION
from onceward_ops.standins.receiver import Answer, Receiver, Request, as_json

Report = dict[str, Any]


class Reporter(Receiver, ABC):
    """`reports` holds all that it has to say. Without an emulator, a test hands them in itself."""

    def __init__(self, emulator_url: str | None) -> None:
        super().__init__()
        self.emulator_url = emulator_url
        self.reports: list[Report] = []

    def report(self, reports: list[Report]) -> None:
        self.reports += reports
        for report in reports if self.emulator_url else ():  # At once, and so in any order.
            threading.Thread(target=self.publish, args=[report], daemon=True).start()

    @abstractmethod
    def publish(self, report: Report) -> None: ...


class Twilio(Reporter):
    """It takes the request's password for the account's auth token, and signs with that."""

    def __init__(self, emulator_url: str | None) -> None:
        super().__init__(emulator_url)
        # While this is set, such as to 30003, a message ends undelivered.
        self.error_code: int | None = None

    def act(self, request: Request) -> Answer:
        form, sid = dict(parse_qsl(request.body)), f"SM{uuid.uuid4().hex}"
        self.accepted.append({**form, "body": form["Body"], "at": request.at})
        login = base64.b64decode(request.headers["authorization"].removeprefix("Basic "))
        account, _, token = login.decode().partition(":")
        last = {"MessageStatus": "delivered"}
        if self.error_code:
            last = {"MessageStatus": "undelivered", "ErrorCode": str(self.error_code)}
        about = {"AccountSid": account, "MessageSid": sid, "To": form["To"]}
        if url := form.get("StatusCallback", "").partition("#")[0]:
            self.report([_signed(url, about | s, token) for s in ({"MessageStatus": "sent"}, last)])
        return as_json({"sid": sid, "status": "queued"}, 201)

    def publish(self, report: Report) -> None:
        named = urlsplit(report["url"])
        with requests.Session() as session:
            session.trust_env = False
            session.post(
                f"{self.emulator_url}/_aws/lambda-url/{named.netloc.split('.')[0]}/?{named.query}",
                report["body"],
                headers=report["headers"],
                timeout=15,
                allow_redirects=False,
            ).raise_for_status()


def _signed(url: str, fields: dict[str, str], token: str) -> Report:
    text = url + "".join(name + fields[name] for name in sorted(fields))
    signature = base64.b64encode(hmac.digest(token.encode(), text.encode(), "sha1")).decode()
    headers = {"Content-Type": "application/x-www-form-urlencoded", "X-Twilio-Signature": signature}
    return {"url": url, "body": urlencode(fields), "headers": headers}


_BOUNCE = {"eventType": "Bounce", "bounce": {"bounceType": "Permanent", "bounceSubType": "General"}}
_COMPLAINT = {"eventType": "Complaint", "complaint": {"complaintFeedbackType": "abuse"}}
_DELIVERY = {"eventType": "Delivery"}
# The addresses of SES's own mailbox simulator. Any other takes its mail.
_MAILBOXES: dict[str, list[Report]] = {
    "bounce@simulator.amazonses.com": [_BOUNCE],
    "complaint@simulator.amazonses.com": [_DELIVERY, _COMPLAINT],
}


class Ses(Reporter):
    """It publishes the events that a message's configuration set asks for. The emulator doesn't."""

    def act(self, request: Request) -> Answer:
        email, message_id = json.loads(request.body), str(uuid.uuid4())
        text = email["Content"]["Simple"]["Body"].get("Text", {}).get("Data")
        self.accepted.append({**email, "body": text, "at": request.at})
        if name := email.get("ConfigurationSetName"):
            (recipient,) = email["Destination"]["ToAddresses"]
            tags = {tag["Name"]: [tag["Value"]] for tag in email.get("EmailTags", ())}
            mail = {"messageId": message_id, "tags": {"ses:configuration-set": [name], **tags}}
            events = [{"eventType": "Send"}, *_MAILBOXES.get(recipient, [_DELIVERY])]
            self.report([{**event, "mail": mail} for event in events])
        return as_json({"MessageId": message_id})

    def publish(self, report: Report) -> None:
        session = boto3.Session("test", "test", region_name=LOCAL_REGION)
        ses = session.client("sesv2", endpoint_url=self.emulator_url)
        sns = session.client("sns", endpoint_url=self.emulator_url)
        (name,) = report["mail"]["tags"]["ses:configuration-set"]
        found = ses.get_configuration_set_event_destinations(ConfigurationSetName=name)
        for each in found["EventDestinations"]:
            if (
                "SnsDestination" in each
                and report["eventType"].upper() in each["MatchingEventTypes"]
            ):
                sns.publish(TopicArn=each["SnsDestination"]["TopicArn"], Message=json.dumps(report))
