"""Amazon SES v2's SendEmail, which has no idempotency key.

The SDK signs the request but doesn't send it: it would reuse connections, and can't say whether a
request that failed had left.
"""

import json
import re
from functools import cached_property
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

from onceward.core import http
from onceward.core.errors import SettingsError
from onceward.core.job import Attempt
from onceward.core.outcomes import Outcome, Rejected
from onceward.core.runtime import Runtime
from onceward.messages.settings import SesChannel
from onceward.messages.table import Message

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
_ONE_ADDRESS = re.compile(r'[^\s@,;<>"]+@[^\s@,;<>"]+')


class Ses:
    deduplicates_for = 0.0

    def __init__(self, channel: SesChannel, runtime: Runtime) -> None:
        self._channel = channel
        self._runtime = runtime

    @property
    def url(self) -> str:
        return f"{self._service.endpoint_url}/v2/email/outbound-emails"

    @cached_property
    def _service(self) -> Any:
        return self._runtime.client("sesv2", region_name=self._channel.region).meta

    def credentials(self) -> SigV4Auth:
        if (found := self._runtime.session.get_credentials()) is None:
            raise SettingsError("there are no AWS credentials to call SES with")
        return SigV4Auth(found.get_frozen_credentials(), "ses", self._service.region_name)

    def send(self, attempt: Attempt[Any], message: Message) -> Outcome:
        if not _ONE_ADDRESS.fullmatch(message.recipient):
            return Rejected("recipient: isn't one e-mail address")
        subject = " ".join((message.subject or "").split())  # A line break would start a header.
        email: dict[str, Any] = {
            "FromEmailAddress": self._channel.sender,
            "Destination": {"ToAddresses": [message.recipient]},
            "Content": {
                "Simple": {
                    "Subject": {"Data": subject, "Charset": "UTF-8"},
                    "Body": {"Text": {"Data": message.body, "Charset": "UTF-8"}},
                }
            },
            # Shown in SES's events, which is how a person settles an `unknown` e-mail.
            "EmailTags": [{"Name": "onceward_message_id", "Value": str(message.id)}],
        }
        if self._channel.configuration_set:
            email["ConfigurationSetName"] = self._channel.configuration_set
        body = json.dumps(email).encode()
        request = AWSRequest("POST", self.url, {"Content-Type": "application/json"}, body)
        attempt.credentials.add_auth(request)

        reply = http.post(attempt, self.url, body, dict(request.headers.items()))
        if not isinstance(reply, http.Reply):
            return reply
        error = reply.headers.get("x-amzn-ErrorType", "").partition(":")[0]
        if error in _PASSING:
            return reply.turned_away(error)
        return reply.outcome(receipt=reply.field("MessageId"))
