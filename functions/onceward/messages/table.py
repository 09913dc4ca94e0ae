"""The messages table: its rows, its statuses, and how they follow the ledger."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from onceward.core.entry import Entry, State
from onceward.messages.settings import MessageSql
from onceward.mysql.database import Database, LockedError, Session, to_datetime


class Status(StrEnum):
    SCHEDULED = "SCHEDULED"
    QUEUED = "QUEUED"
    PROCESSING = "PROCESSING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    UNKNOWN = "UNKNOWN"
    CANCELLED = "CANCELLED"
    EXPIRED = "EXPIRED"


NOT_STARTED = frozenset({Status.SCHEDULED, Status.QUEUED})
_UNSETTLED = frozenset({Status.FAILED, Status.UNKNOWN})
_OPEN = NOT_STARTED | _UNSETTLED | {Status.PROCESSING}

# Ledger state -> the row's status, and those that it may replace. Writers race, so nothing replaces
# COMPLETED, and only news of a send replaces a cancel.
_FOLLOWS: dict[State, tuple[Status, frozenset[Status]]] = {
    State.WAITING: (Status.PROCESSING, _UNSETTLED),
    State.RUNNING: (Status.PROCESSING, _UNSETTLED),
    State.DONE: (Status.COMPLETED, frozenset(Status)),
    State.UNKNOWN: (Status.UNKNOWN, _OPEN | {Status.CANCELLED}),
    State.DEAD: (Status.FAILED, _OPEN),
    State.CANCELLED: (Status.CANCELLED, _OPEN),
    State.EXPIRED: (Status.EXPIRED, _OPEN),
}


@dataclass(frozen=True)
class Message:
    id: int
    channel: str
    recipient: str
    subject: str | None
    body: str
    send_at: datetime
    expires_at: datetime | None
    status: str
    created_at: datetime


def key_of(row_id: int, created_at: datetime) -> str:
    """A restored database reuses ids, so the id alone doesn't name a message."""
    return f"{row_id}@{created_at.isoformat(timespec='microseconds')}Z"


class MessageTable:
    def __init__(self, database: Database, sql: MessageSql) -> None:
        self.database = database
        self.sql = sql

    def load(self, ids: Iterable[int]) -> dict[int, Message]:
        rows = self.database.rows(self.sql.rows, ids=sorted(set(ids)))
        return {row["id"]: Message(**row) for row in rows}

    def start(self, ids: Sequence[int], now: float) -> set[int]:
        """Move due rows to PROCESSING. Returns the ids that were locked."""
        return self._update(self.sql.start, ids, now=to_datetime(now))

    def move(
        self,
        ids: Sequence[int],
        status: Status,
        previous: Iterable[Status],
        sent_at: float | None = None,
    ) -> set[int]:
        """Set the status of those rows that have a previous one. Returns the locked ids."""
        return self._update(self.sql.move, ids, **transition(status, previous, sent_at))

    def follow(self, results: Iterable[tuple[int, str, Entry]]) -> set[int]:
        """Bring rows, given as id and status, in line with their entries. Returns the locked."""
        groups: dict[tuple[State, int], dict[int, float]] = defaultdict(dict)
        for row_id, current, entry in results:
            status, replaces = _FOLLOWS[entry.state]
            if current != status and current in replaces:
                # One statement serves a batch, whose rows share the time of its last send. Sends
                # that are far apart, as in a repair, don't.
                first = next(
                    (
                        at
                        for state, at in groups
                        if state is entry.state and abs(entry.since - at) < 5
                    ),
                    int(entry.since),
                )
                groups[entry.state, first][row_id] = entry.since
        locked: set[int] = set()
        for (state, _), times in groups.items():
            sent_at = max(times.values()) if state is State.DONE else None
            locked |= self.move(list(times), *_FOLLOWS[state], sent_at)
        return locked

    def _update(self, sql: str, ids: Sequence[int], **parameters: Any) -> set[int]:
        """Update a batch at once. If that meets a lock, update only the rows that are free."""
        wanted = sorted(set(ids))
        if not wanted:
            return set()
        try:
            self.database.execute(sql, tries=1, ids=wanted, **parameters)
        except LockedError:
            return self.database.transaction(
                lambda session: self._update_free(session, sql, wanted, parameters)
            )
        return set()

    def _update_free(
        self, session: Session, sql: str, ids: list[int], parameters: dict[str, Any]
    ) -> set[int]:
        free = [row["id"] for row in session.rows(self.sql.unlocked, ids=ids)]
        if free:
            session.execute(sql, ids=free, **parameters)
        return set(ids) - set(free)


def transition(
    status: Status, previous: Iterable[Status], sent_at: float | None = None
) -> dict[str, Any]:
    """The parameters of the `move` statement, but for its ids."""
    return {
        "status": status.value,
        "previous": sorted(each.value for each in previous),
        "sent_at": sent_at and to_datetime(sent_at),
    }
