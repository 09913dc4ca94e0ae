"""Amazon SES v2's SendEmail, which has no idempotency key.

The SDK signs the request but doesn't send it: it would reuse connections, and can't say whether a
request that failed had left.
"""

import json
import re
from functools import cached_property
from typing import Any, ClassVar

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

from onceward import TAG, SettingsError
from onceward.core import http
from onceward.core.job import Attempt
from onceward.core.outcomes import Outcome, Rejected
from onceward.jobs.messages.addresses import ONE_ADDRESS, Sender, in_ascii
from onceward.jobs.messages.channels import SesChannel
from onceward.jobs.messages.providers import Message, Provider

# Trouble with the account, not the message: it heals when a quota resets or someone fixes it.
_PASSING = frozenset(
    {
        "AccountSuspendedException",
        "LimitExceededException",
        "MailFromDomainNotVerifiedException",
        "NotFoundException",
        "SendingPausedException",
        "ThrottlingException",
    }
)


class Ses(Provider[SesChannel]):
    field_types: ClassVar = {"html": str, "reply_to": str}

    @cached_property
    def _sender(self) -> Sender:
        return Sender.parse(self.settings.sender)

    @property
    def url(self) -> str:
        base = self.settings.url or self._service.endpoint_url
        return f"{base.rstrip('/')}/v2/email/outbound-emails"

    @cached_property
    def _service(self) -> Any:
        return self.runtime.client("sesv2", region_name=self.settings.region).meta

    def credentials(self) -> SigV4Auth:
        if (found := self.runtime.session.get_credentials()) is None:
            raise SettingsError("there are no AWS credentials to call SES with")
        return SigV4Auth(found.get_frozen_credentials(), "ses", self._service.region_name)

    def send(self, attempt: Attempt[Any], message: Message) -> Outcome:
        if not ONE_ADDRESS.fullmatch(message.recipient):
            return Rejected("recipient: isn't one e-mail address")
        try:
            recipient = in_ascii(message.recipient)
        except UnicodeError:
            return Rejected("recipient: isn't an address that SES can send to")
        # A line break would start a header.
        subject = " ".join((message.subject or "").splitlines())
        html = message.provider_fields.get("html")
        # An empty text part would be all that some readers show.
        parts = {"Text": message.body} if message.body or not html else {}
        parts |= {"Html": html} if html else {}
        email: dict[str, Any] = {
            "FromEmailAddress": self._sender.header,
            "Destination": {"ToAddresses": [recipient]},
            "Content": {
                "Simple": {
                    "Subject": {"Data": subject, "Charset": "UTF-8"},
                    "Body": {k: {"Data": text, "Charset": "UTF-8"} for k, text in parts.items()},
                }
            },
            # Shown in SES's events, which is how a person settles an `unknown` e-mail.
            "EmailTags": [{"Name": "onceward_message_id", "Value": str(message.id)}],
        }
        if reply_to := message.provider_fields.get("reply_to") or self.settings.reply_to:
            try:
                email["ReplyToAddresses"] = [Sender.parse(reply_to).header]
            except ValueError as error:
                return Rejected(f"provider_fields.reply_to: {error}", final=True)
        if self.settings.events:
            email["EmailTags"].append({"Name": TAG, "Value": attempt.tag})
            email["ConfigurationSetName"] = f"onceward-{self.runtime.settings['stage']}"
        if self.settings.configuration_set:
            email["ConfigurationSetName"] = self.settings.configuration_set
        body = json.dumps(email).encode()
        request = AWSRequest("POST", self.url, {"Content-Type": "application/json"}, body)
        attempt.credentials.add_auth(request)

        reply = http.post(attempt, self.url, body, dict(request.headers.items()))
        if not isinstance(reply, http.Reply):
            return reply
        return self._outcome(reply, recipient)

    def _outcome(self, reply: http.Reply, recipient: str) -> Outcome:
        error = reply.headers.get("x-amzn-ErrorType") or reply.field("__type") or ""
        code = error.partition(":")[0].rpartition("#")[2]
        outcome = reply.outcome(receipt=reply.field("MessageId"), code=code)
        if not isinstance(outcome, Rejected):
            return outcome
        if code in _PASSING:
            return reply.turned_away(outcome.reason)

        # One code covers an unverified sender and, in the sandbox, an unverified recipient. Only
        # the list of identities in its text tells them apart.
        text = (reply.field("message", "Message") or "").casefold()
        if code != "MessageRejected" or "not verified" not in text:
            return outcome
        listed = {word.rstrip(".") for word in re.split(r"[\s,<>]+", text)}
        sender = self._sender.address.casefold()
        if recipient.casefold() in listed and listed.isdisjoint({sender, sender.partition("@")[2]}):
            return Rejected(f"{outcome.reason}: the recipient isn't verified", reply.text)
        return reply.turned_away(f"{outcome.reason}: the sender isn't verified")
