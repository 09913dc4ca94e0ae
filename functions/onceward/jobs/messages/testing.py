"""A provider under test, as a job that `onceward.testing` can run without MySQL."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from onceward import Callback, Entry
from onceward.core.job import Attempt, Job
from onceward.core.outcomes import Evidence, Found, Outcome
from onceward.core.payloads import Payload
from onceward.core.runtime import Runtime
from onceward.core.task import Task
from onceward.jobs.messages import look_ups
from onceward.jobs.messages.providers import Message, Provider


class Row(Payload):
    """What stands in for a row of the messages table."""

    id: int = 1
    recipient: str
    subject: str | None = None
    body: str = ""
    provider_fields: dict[str, Any] = Field(default_factory=dict)

    def as_message(self) -> Message:
        return Message(channel="default", **self.model_dump(exclude={"source"}))


def sending_through(provider_class: type[Provider[Any]], **channel: Any) -> type[Job[Row]]:
    """A job that sends each payload as a message, on a channel whose table is `channel`."""
    model = provider_class.settings_model
    # A built-in provider's model allows only that provider's name, which `channel` must give.
    settings = model.model_validate({"provider": provider_class.__name__, **channel})

    class Sending(Job[Row]):
        name = "sending"
        key_fields = ("id",)
        looks_up = True
        settles_by_look_up = False
        takes_evidence = settings.brings_evidence

        def __init__(self, runtime: Runtime) -> None:
            super().__init__(runtime)
            self.provider = provider_class(settings, runtime)
            # The harness and `check_faults` read these two.
            self.deduplicates_for_seconds = self.provider.deduplicates_for_seconds
            self.on_unknown = settings.on_unknown

        def with_options(self, task: Task) -> Task:
            return replace(task, terms=self.provider.terms("default"))

        def ready(self, task: Task) -> Any:
            return self.provider.credentials()

        def perform(self, attempt: Attempt[Row]) -> Outcome:
            return self.provider.deliver(attempt, attempt.payload.as_message())

        def look_up(self, entries: Sequence[Entry]) -> Mapping[str, Found]:
            rows = ((entry, Row.model_validate_json(entry.body or "")) for entry in entries)
            return look_ups.find(self, [(e, self.provider, row.as_message()) for e, row in rows])

        def read_callback(self, callback: Callback) -> Sequence[Evidence] | None:
            return self.provider.read_callback(callback)

    Sending.__name__ = provider_class.__name__
    return Sending
