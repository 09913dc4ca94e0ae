"""Puts the rows that can soon be sent on the queue, without waiting for the dispatcher's minute."""

import logging
from collections.abc import Sequence

from botocore.config import Config

from onceward.core.runtime import Runtime
from onceward.core.task import Flow
from onceward.jobs.messages.pacer import Pacer
from onceward.jobs.messages.reminders import HORIZON, reminders
from onceward.jobs.messages.settings import Status
from onceward.jobs.messages.table import MessageTable
from onceward.mysql.database import DatabaseError, Row, to_seconds

# The rows are committed, so the caller must hear that before API Gateway gives up on us. A slow
# queue gets this long, checked between waves, and the dispatcher is the retry.
_SECONDS = 5
_WAVE = 80
_IMPATIENT = Config(read_timeout=2, retries={"mode": "standard", "total_max_attempts": 2})


class Handoff:
    def __init__(self, runtime: Runtime, table: MessageTable, pacer: Pacer) -> None:
        self._runtime = runtime
        self._table = table
        self._pacer = pacer
        # Made now, so that no mistake in the function's set-up can surface after a commit.
        self._queue = runtime.queue("message", config=_IMPATIENT)

    def enqueue(self, rows: Sequence[Row], *, paced: bool) -> None:
        """Queue what may go, and set each status in `rows` to what it then is."""
        horizon = self._runtime.clock.now() + HORIZON
        soon = [
            row | {"send_at": send_at}
            for row in rows
            if row["status"] in {Status.SCHEDULED, Status.QUEUED}
            and (send_at := to_seconds(row["send_at"])) <= horizon
        ]
        # A repeated request finds rows QUEUED, and its first try may have died before it sent them.
        queued = [row for row in soon if row["status"] == Status.QUEUED]
        if paced:
            queued += self._take([row for row in soon if row["status"] == Status.SCHEDULED])
        statuses = dict.fromkeys((row["id"] for row in queued), Status.QUEUED)
        statuses |= dict.fromkeys(self._send(queued), Status.SCHEDULED)
        for row in rows:
            row["status"] = str(statuses.get(row["id"], row["status"]))

    def _take(self, rows: Sequence[Row]) -> list[Row]:
        """What their channels have room for, which may include earlier rows of the same rank.

        The API can't read the gates, so it goes by the settings alone.
        """
        wanted = {(self._pacer.name_of(row["channel"]), row["priority"]) for row in rows}
        taken: list[Row] = []
        try:
            for channel, groups in self._pacer.groups().items() if wanted else ():
                ours = [
                    group
                    for group in groups
                    if group["status"] is Status.QUEUED or (channel, group["priority"]) in wanted
                ]
                taken += self._pacer.take(channel, ours, Flow())
        except DatabaseError as error:
            self._runtime.log.failure("left_to_dispatcher", error, messages=len(rows))
        return taken

    def _send(self, rows: list[Row]) -> set[int]:
        """Returns the ids that SQS didn't take, and that went back to SCHEDULED."""
        clock = self._runtime.clock
        rows = sorted(rows, key=lambda row: (row.get("turn", row["send_at"]), row["channel"]))
        stop_at = clock.now() + _SECONDS
        left: list[Row] = []
        cause = "SQS is slow"
        while rows and (now := clock.now()) < stop_at:
            wave, rows = rows[:_WAVE], rows[_WAVE:]
            if refused := self._queue.try_send_packed(reminders(wave, now), self._pacer.pack_size):
                left += [wave[n] for n in refused]
                cause = next(iter(refused.values()))
        return self._give_back([row["id"] for row in left + rows], cause) if left or rows else set()

    def _give_back(self, ids: Sequence[int], cause: str) -> set[int]:
        log = self._runtime.log
        log.write("left_to_dispatcher", logging.WARNING, messages=len(ids), reason=cause)
        try:
            return set(ids) - self._table.move(ids, Status.SCHEDULED, [Status.QUEUED])
        except DatabaseError as error:  # The dispatcher also retakes QUEUED rows, once overdue.
            log.failure("left_queued", error, messages=len(ids))
            return set()
