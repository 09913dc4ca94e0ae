"""The doctor's checks that run in the message worker, with its role and from its network."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from onceward.core.checks import Check, reaching, read_secret
from onceward.core.runtime import Runtime
from onceward.jobs.messages.providers import Provider
from onceward.jobs.messages.settings import MessageSettings


def of_channels(
    runtime: Runtime, settings: MessageSettings, providers: Mapping[str, Provider[Any]]
) -> Iterator[Check]:
    def credentials(name: str, secrets: list[str]) -> str:
        for secret in secrets:
            read_secret(runtime, secret)
        providers[name].credentials()
        return f"{', '.join(secrets)} can be read"

    for name, channel in settings.channels.items():
        if url := providers[name].url:
            yield reaching(f"channel {name}", url)
        if secrets := channel.secret_names:
            fix = "Create or correct it in Secrets Manager, in the stage's region."
            yield Check(f"secrets of channel {name}", partial(credentials, name, secrets), fix)
