import hmac
import json
from typing import ClassVar
from urllib.parse import urlencode
from uuid import uuid4

from onceward import Found, MaybeDelivered, OncewardError, Rejected, Succeeded, utc
from onceward.core import http
from onceward.core.settings import Url
from onceward.jobs.messages.providers import ChannelSettings, Provider, value_at

# Accepted, handed to the carrier, and received.
TAKEN = {"2000", "3000", "4000"}
# The account, its balance or the sender is at fault, so the message waits until that is put right.
PASSING = {"1020", "1030", "1062", "2230"}
SERVER_ERROR = "1024"


class SolapiChannel(ChannelSettings):
    url: Url
    sender: str
    api_key: str
    # Like every key that ends in `_secret`, this names a secret in Secrets Manager.
    api_secret: str


class Solapi(Provider[SolapiChannel]):
    field_types: ClassVar = {"kakaoOptions": dict}

    def send(self, attempt, message):
        given = {
            "from": self.settings.sender,
            "to": message.recipient.replace("-", ""),
            "subject": message.subject,
            "text": message.body,
            "customFields": {"reference": attempt.idempotency_key},
            **message.provider_fields,
        }
        one = {name: value for name, value in given.items() if value}
        body = json.dumps({"messages": [one], "showMessageList": True}).encode()
        url = f"{self.settings.url}/messages/v4/send-many/detail"

        reply = http.post(attempt, url, body, self.headers(attempt.credentials))
        if not isinstance(reply, http.Reply):
            return reply
        if not isinstance(outcome := reply.outcome(code=reply.field("errorCode")), Succeeded):
            return outcome
        # Solapi answers 200 even when it has refused the message.
        if code := value_at(reply, "failedMessageList.0.statusCode"):
            if code in PASSING:
                return reply.turned_away(reply.reason(code))
            failure = MaybeDelivered if code == SERVER_ERROR else Rejected
            return failure(reply.reason(code), reply.text)
        if receipt := value_at(reply, "messageList.0.messageId"):
            return reply.outcome(receipt)
        return MaybeDelivered("the answer doesn't list the message", reply.text)

    def look_up(self, message, key, since):
        # Solapi can't search by reference, so this reads the recipient's latest messages.
        query = {
            "to": message.recipient.replace("-", ""),
            "dateType": "CREATED",
            "startDate": utc(since - 3600).isoformat(),
            "endDate": utc(since + 4 * 86_400).isoformat(),
            "limit": 500,
        }
        url = f"{self.settings.url}/messages/v4/list-old?{urlencode(query)}"
        reply = self.get(url, self.headers(self.credentials()))
        if reply.status != 200:
            raise OncewardError(f"Solapi's list answered {reply.reason()}")
        for message_id, sent in value_at(reply, "messageList").items():
            reference = (sent.get("customFields") or {}).get("reference")
            if reference == key and sent["statusCode"] in TAKEN:
                return Found(message_id)
        return None

    def headers(self, secrets):
        date, salt = utc(self.runtime.clock.now()).isoformat(), uuid4().hex
        signature = hmac.digest(secrets["api_secret"].encode(), (date + salt).encode(), "sha256")
        login = f"ApiKey={self.settings.api_key}, Date={date}, salt={salt}"
        return {
            "Content-Type": "application/json",
            "Authorization": f"HMAC-SHA256 {login}, signature={signature.hex()}",
        }
