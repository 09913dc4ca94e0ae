"""The `[messages.channels.NAME]` tables."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, GetPydanticSchema, field_validator, model_validator
from pydantic_core import core_schema

from onceward.core.hours import HoursText, SendingHours, ZoneName
from onceward.core.settings import OnUnknown, Section, Url


class ChannelSettings(Section):
    """What every channel has. A key that ends in `_secret` names a secret in Secrets Manager."""

    provider: str
    timeout_seconds: float = Field(default=10, gt=0)
    max_per_second: float | None = Field(default=None, gt=0)
    on_unknown: OnUnknown = "hold"
    # Such as "08:00-20:50". Outside them a message waits, or expires at its deadline.
    sending_hours: HoursText | None = None
    # The IANA zone of those hours.
    time_zone: ZoneName | None = None
    # Its provider reports on each message, to a public address that the stack then has.
    callbacks: bool = False

    @model_validator(mode="after")
    def _hours_have_a_zone(self) -> Self:
        if self.sending_hours and not self.time_zone:
            raise ValueError('sending_hours needs a time_zone, such as "Asia/Seoul"')
        return self

    @model_validator(mode="after")
    def _provider_calls_back(self) -> Self:
        # A provider of the team's own is checked when its class is loaded.
        if self.callbacks and self.provider != "twilio" and ":" not in self.provider:
            hint = "; set events = true" if self.provider == "ses" else ""
            raise ValueError(f"callbacks: the provider {self.provider} sends none{hint}")
        return self

    @property
    def brings_evidence(self) -> bool:
        return self.callbacks

    @property
    def callback_secrets(self) -> list[str]:
        """What the function behind the public address may read."""
        return self.secret_names

    @property
    def secrets(self) -> dict[str, str]:
        return {key: name for key, name in self if key.endswith("_secret") and name}

    @property
    def may_look_up(self) -> bool:
        """Whether the sweep needs its secrets."""
        return False

    @property
    def hours(self) -> SendingHours | None:
        if self.sending_hours and self.time_zone:
            return SendingHours.parse(self.sending_hours, self.time_zone)
        return None


class WebhookChannel(ChannelSettings):
    provider: Literal["webhook"] = "webhook"
    url: Url
    # How long the receiver honours Idempotency-Key. Too high a value sends duplicates.
    deduplicates_for_seconds: float = Field(default=0, ge=0)
    # Holds the Standard Webhooks key, `whsec_...`.
    signing_secret: str | None = None
    # Holds the whole value of the Authorization header.
    authorization_secret: str | None = None
    # A GET here, with the Idempotency-Key for `{key}`, gets 200 if it arrived and 404 if not seen.
    look_up_url: Url | None = None
    # For a receiver that reports failure inside a 2xx: the field of its JSON answer, such as
    # "header.isSuccessful", and the value that means success.
    success_field: str | None = None
    success_value: bool | int | str = True

    @field_validator("look_up_url")
    @classmethod
    def _names_the_message(cls, url: str | None) -> str | None:
        if url is not None and "{key}" not in url.partition("#")[0]:
            raise ValueError("must hold {key}, as in https://example.com/sent/{key}")
        return url

    @property
    def may_look_up(self) -> bool:
        return self.look_up_url is not None


class SesChannel(ChannelSettings):
    provider: Literal["ses"]
    sender: str
    # For a message that has none among its `provider_fields`.
    reply_to: str | None = None
    region: str | None = None
    configuration_set: str | None = None
    # The stack subscribes to that set's events, or makes a set if none is named.
    events: bool = False
    # In place of the region's own, such as a VPC endpoint.
    url: Url | None = None

    @model_validator(mode="after")
    def _events_are_within_reach(self) -> Self:
        if self.events and self.region:
            raise ValueError("events = true needs SES in the stack's own region; remove region")
        return self

    @property
    def brings_evidence(self) -> bool:
        return self.events

    @field_validator("sender", "reply_to")
    @classmethod
    def _is_one_address(cls, address: str | None) -> str | None:
        from onceward.jobs.messages.addresses import Sender  # Only e-mail pays for the import.

        if address is not None:
            Sender.parse(address)
        return address


class TwilioChannel(ChannelSettings):
    provider: Literal["twilio"]
    account_sid: str = Field(pattern=r"^AC[0-9a-fA-F]{32}$")
    # A phone number, or a Messaging Service's SID.
    sender: str
    # Holds the auth token, or an API key as `SID:secret`.
    token_secret: str
    # Twilio signs callbacks with the auth token. This holds it, if `token_secret` doesn't.
    auth_token_secret: str | None = None
    url: Url = "https://api.twilio.com"

    @property
    def callback_secrets(self) -> list[str]:
        return [self.auth_token_secret or self.token_secret]


class NhnChannel(ChannelSettings):
    provider: Literal["nhn_sms", "nhn_alimtalk"]
    app_key: str = Field(pattern=r"^[\w-]+$")
    # Holds the secret key.
    key_secret: str
    # SMS: a registered number. AlimTalk: the sender key.
    sender: str
    # Unset, the service's own address.
    url: Url | None = None

    @property
    def may_look_up(self) -> bool:
        return True


class OwnChannel(ChannelSettings):
    """For a provider of the team's own, whose class checks the rest of the table."""

    model_config = ConfigDict(extra="allow")

    # `module:Class`. The module, or its package, lies beside the settings file.
    provider: str = Field(pattern=r"^\w+(\.\w+)*:\w+$")

    @property
    def may_look_up(self) -> bool:
        return True


_MODELS: dict[str, type[ChannelSettings]] = {
    "webhook": WebhookChannel,
    "ses": SesChannel,
    "twilio": TwilioChannel,
    "nhn_sms": NhnChannel,
    "nhn_alimtalk": NhnChannel,
}


def _channel(table: Any) -> ChannelSettings:
    given = table if isinstance(table, dict) else getattr(table, "__dict__", {})
    provider = str(given.get("provider", "webhook"))
    if not (model := OwnChannel if ":" in provider else _MODELS.get(provider)):
        raise ValueError(f"'provider' must be one of {', '.join(map(repr, _MODELS))}, module:Class")
    return model.model_validate(table)


# pydantic would build every model of a union as a function starts. This builds only those in use.
Channel = Annotated[
    WebhookChannel | SesChannel | TwilioChannel | NhnChannel | OwnChannel,
    GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(_channel)),
]
