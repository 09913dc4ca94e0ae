"""A JSON POST with an Idempotency-Key, signed as Standard Webhooks specifies."""

import base64
import binascii
import hmac
import json
from dataclasses import dataclass
from typing import Any

from onceward import SettingsError
from onceward.core import http
from onceward.core.job import Attempt
from onceward.core.outcomes import MaybeDelivered, Outcome, Rejected, Succeeded
from onceward.core.runtime import Runtime
from onceward.jobs.messages.channels import WebhookChannel
from onceward.jobs.messages.providers import Message, Provider, value_at

_FIELDS = ("id", "channel", "recipient", "subject", "body")


@dataclass(frozen=True, repr=False)
class _Credentials:
    signing_key: bytes | None
    authorization: str | None


class Webhook(Provider[WebhookChannel]):
    field_types = None

    def __init__(self, settings: WebhookChannel, runtime: Runtime) -> None:
        super().__init__(settings, runtime)
        self.deduplicates_for_seconds = settings.deduplicates_for_seconds

    def credentials(self) -> _Credentials:
        key = authorization = None
        if name := self.settings.signing_secret:
            text = self.runtime.secret(name).removeprefix("whsec_").rstrip("=")
            try:
                key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
            except (binascii.Error, ValueError):
                raise SettingsError(f"the secret {name} isn't `whsec_` and base64") from None
        if name := self.settings.authorization_secret:
            authorization = self.runtime.secret(name)
            if not (authorization.isascii() and authorization.isprintable()):
                raise SettingsError(f"the secret {name} isn't one line of ASCII")
        return _Credentials(key, authorization)

    def send(self, attempt: Attempt[Any], message: Message) -> Outcome:
        key, credentials = attempt.idempotency_key, attempt.credentials
        names = (*_FIELDS, "provider_fields") if message.provider_fields else _FIELDS
        body = json.dumps({f: getattr(message, f) for f in names}, ensure_ascii=False).encode()
        headers = {"Content-Type": "application/json", "Idempotency-Key": key}
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        if credentials.signing_key is not None:
            now = int(attempt.clock.now())
            digest = hmac.digest(credentials.signing_key, f"{key}.{now}.".encode() + body, "sha256")
            headers |= {
                "webhook-id": key,
                "webhook-timestamp": str(now),
                "webhook-signature": "v1," + base64.b64encode(digest).decode(),
            }

        reply = http.post(attempt, self.settings.url, body, headers)
        outcome = http.keyed_outcome(attempt, reply, "id", "message_id", "messageId")
        field = self.settings.success_field
        if not (field and isinstance(reply, http.Reply) and isinstance(outcome, Succeeded)):
            return outcome
        said, success = value_at(reply, field), self.settings.success_value
        # A value of another type may be a success that the setting fails to describe.
        if type(said) is not type(success):
            return MaybeDelivered(f"{outcome.reason} with no readable {field}", reply.text)
        if said != success:
            return Rejected(f"{outcome.reason}, but {field} says that it failed", reply.text)
        return outcome
