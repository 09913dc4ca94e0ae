"""The message job. The row is the truth, and the queue carries only its id."""

import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import Field

from onceward.core import backoff
from onceward.core.entry import Entry, State
from onceward.core.job import Attempt, Job
from onceward.core.metrics import Metric
from onceward.core.outcomes import Outcome
from onceward.core.payloads import Payload, RowId
from onceward.core.runtime import Runtime
from onceward.core.task import Again, Delivery, Hold, Invalid, Prepared, Skip, Stop, Task, Terms
from onceward.messages.dispatcher import HORIZON, Dispatcher
from onceward.messages.providers import provider_for
from onceward.messages.settings import MessageSettings, Status
from onceward.messages.table import MAX_BODY_BYTES, NOT_STARTED, Message, MessageTable, key_of
from onceward.mysql import lock_waits
from onceward.mysql.database import Database, to_seconds

# An id may overtake the commit of its row. After a later commit, the dispatcher still finds it.
_MISSING_ROW_SECONDS = 120


class MessageId(Payload):
    id: RowId
    # Only compared with the row, to catch an id that comes from some other table.
    recipient: Any = Field(default=None, exclude=True)
    body: Any = Field(default=None, exclude=True)


class MessageJob(Job[MessageId]):
    name = "message"
    payload = MessageId

    def __init__(self, runtime: Runtime) -> None:
        self.settings = MessageSettings(**runtime.settings["messages"])
        super().__init__(runtime, self.settings)
        self.database = Database.of(runtime)
        self.table = MessageTable(self.database, self.settings)
        self.providers = {
            name: provider_for(channel, runtime) for name, channel in self.settings.channels.items()
        }

    def prepare(
        self, deliveries: Sequence[Delivery[MessageId]], *, starting: bool
    ) -> list[Prepared]:
        read_at = self.clock.now()
        rows = self.table.load(delivery.payload.id for delivery in deliveries)
        if starting:
            self._start(deliveries, rows)
        return [self._judge(d, rows.get(d.payload.id), read_at, starting) for d in deliveries]

    def ready(self, task: Task) -> Any:
        return self.providers[task.context.channel].credentials()

    def perform(self, attempt: Attempt[MessageId]) -> Outcome:
        message = attempt.task.context
        return self.providers[message.channel].send(attempt, message)

    def reflect(self, results: Sequence[tuple[Task, Entry]]) -> set[str]:
        rows = [(t.context.id, t.context.status, entry) for t, entry in results if t.context]
        locked = self.table.follow(rows)
        behind = [(t, entry) for t, entry in results if t.context and t.context.id in locked]
        for task, entry in behind:
            if not entry.unreflected:
                self._note_lock(task, entry.attempts)
        return {task.key for task, _ in behind}

    def schedules(self) -> Mapping[str, Callable[[float], None]]:
        dispatcher = Dispatcher(self, self.table)
        days = self.settings.delete_rows_after_days
        return {"dispatch": dispatcher.run} | (
            {"purge": partial(dispatcher.purge, days)} if days else {}
        )

    def measure(self) -> None:
        lock_waits.measure(self.runtime, self.database)

    def receivers(self) -> list[str]:
        return list(self.providers)

    def _start(self, deliveries: Sequence[Delivery[MessageId]], rows: dict[int, Message]) -> None:
        """Move the due rows to PROCESSING, and read them again to see who won each race."""
        waiting = {
            row.id: to_seconds(row.send_at)
            for delivery in deliveries
            if (row := rows.get(delivery.payload.id))
            and row.status in NOT_STARTED
            and not _belongs_elsewhere(delivery, row)
        }
        now = self.clock.now()
        due = {row_id: at for row_id, at in waiting.items() if at < now + 1}
        # A row that was moved to later goes back to the dispatcher.
        later = [
            n for n, at in waiting.items() if at > now + HORIZON and rows[n].status == Status.QUEUED
        ]
        self.table.move(later, Status.SCHEDULED, [Status.QUEUED])
        if due:
            if (last := max(due.values())) > now:
                self.clock.sleep(last - now + 0.002)
            self.table.start(list(due), self.clock.now())
            for row_id in due:
                del rows[row_id]
            rows.update(self.table.load(due))

    def _judge(
        self, delivery: Delivery[MessageId], row: Message | None, read_at: float, starting: bool
    ) -> Prepared:
        row_id, now = delivery.payload.id, self.clock.now()
        task = Task(delivery.key or "", ids={"message_id": row_id}, subject=f"message:{row_id}")
        if delivery.key and (row is None or _belongs_elsewhere(delivery, row)):
            return replace(task, stop=Stop(State.CANCELLED, "its row was deleted"))
        if row is None:
            if delivery.can_wait(_MISSING_ROW_SECONDS, read_at):
                return Again(2**delivery.hops, "its row isn't committed yet", task.ids)
            return Invalid(f"id: there is no message {row_id}")
        if field := _belongs_elsewhere(delivery, row):
            return Invalid(f"{field}: differs from message {row_id}, so the id is another table's")

        send_at = to_seconds(row.send_at)
        if delivery.trigger and row.status in NOT_STARTED and send_at > now:
            if send_at <= now + HORIZON and delivery.can_wait(math.inf, now):
                return Again(math.floor(send_at - now), "it is early", task.ids)
            return Skip("it is early, and the dispatcher will bring it back", task.ids)
        task = replace(
            task,
            key=key_of(row.id, row.created_at),
            terms=self._terms(row.channel),
            due_at=send_at,
            expires_at=to_seconds(row.expires_at) if row.expires_at else None,
            stop=self._stop(row),
            # A finished row that the ledger doesn't know was sent by another system, or long ago.
            only_if_known=row.status not in {*NOT_STARTED, Status.PROCESSING, Status.CANCELLED},
            context=row,
        )
        if row.status in NOT_STARTED:  # The application may still change what would end it.
            task = replace(task, expires_at=None, stop=None)
        if send_at > now:
            return replace(task, hold=Hold(send_at, "its send_at was moved"))
        if row.status in NOT_STARTED:
            if starting and delivery.trigger:
                self._note_lock(task, 0)
            until = now + backoff.by_age(min(now - send_at, 120), at_least=2)
            return replace(task, hold=Hold(until, "its row is locked"))
        return task

    def _terms(self, name: str) -> Terms:
        if name not in self.providers:
            return Terms()
        channel = self.settings.channels[name]
        return Terms(
            receiver=name,
            timeout_seconds=channel.timeout_seconds,
            deduplicates_for=self.providers[name].deduplicates_for,
            resend=channel.on_unknown == "resend",
            max_per_second=channel.max_per_second,
            shares_queue=len(self.providers) > 1,
        )

    def _stop(self, row: Message) -> Stop | None:
        allowed = self.settings.allowed_recipients
        if row.status in {Status.CANCELLED, Status.COMPLETED, Status.EXPIRED}:
            return Stop(State.CANCELLED, f"its row is {row.status}")
        if row.status is None:
            return Stop(State.DEAD, "status: isn't one that onceward knows")
        if allowed is not None and not any(_matches(row.recipient, each) for each in allowed):
            return Stop(State.CANCELLED, "the recipient isn't in messages.allowed_recipients")
        if row.channel not in self.providers:
            return Stop(State.DEAD, f"channel: messages.channels has no {row.channel!r}")
        if len(row.body.encode()) > MAX_BODY_BYTES:
            return Stop(State.DEAD, f"body: longer than {MAX_BODY_BYTES:,} bytes")
        return None

    def _note_lock(self, task: Task, attempts: int) -> None:
        self.journal.write(
            "row_locked", logging.WARNING, key=task.key, attempt=attempts, **task.ids
        )
        self.runtime.metrics.add(Metric.LOCK_TIMEOUTS)


def _matches(recipient: str, pattern: str) -> bool:
    """A `*` never spans a separator, so a list of addresses can't pass as one that is allowed."""
    expression = r"[^\s,;@]*".join(map(re.escape, pattern.split("*")))
    return re.fullmatch(expression, recipient, re.IGNORECASE) is not None


def _belongs_elsewhere(delivery: Delivery[MessageId], row: Message) -> str | None:
    """The field that shows that this row isn't the one that the delivery means."""
    if delivery.key and delivery.key != key_of(row.id, row.created_at):
        return "created_at"
    for field in ("recipient", "body"):
        given = getattr(delivery.payload, field)
        if given is not None and str(given) != getattr(row, field):
            return field
    return None
