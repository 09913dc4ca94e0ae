"""Keeps an export that doesn't fit in the function's timeout from occupying MySQL over and over.

The count is a value of its own beside the ledger entry. Requests push events out of the entry's
history, and one that reopens a dead flush resets its failures.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

from onceward import Entry
from onceward.core.job import Attempt, Job
from onceward.core.settings import DAY
from onceward.core.task import Hold

# One overrun may be a crash or a busy minute, so the long waits begin after the second.
_HOURS_AFTER = {2: 2, 3: 4}
_MOST_HOURS = 8
# A waiting flush is looked at this often, which keeps its alarm on and notices a raised timeout.
RECHECK_SECONDS = 15 * 60
_KEEP_SECONDS = 30 * DAY
_REASON = "its export keeps outlasting flush.function_timeout_seconds, so its tries are hours apart"


@dataclass(frozen=True)
class Overrun:
    """The latest try that ran out of time, or will have unless it reports otherwise."""

    count: int
    token: str | None
    began: float
    ended: float
    timeout: int

    @property
    def wait(self) -> float:
        return 0 if self.count < 2 else _HOURS_AFTER.get(self.count, _MOST_HOURS) * 3600


class Overruns:
    def __init__(self, job: Job[Any]) -> None:
        self._job = job
        self._timeout = job.limits.function_timeout_seconds

    def look(self, entry: Entry | None) -> tuple[bool, Hold | None]:
        """Whether the record has overrun since it was last flushed, and how long it must wait."""
        # Nearly always the last try stored a file, and then there is no count to read.
        if entry is None or (entry.claimed_at or 0) <= (entry.covered_at or 0):
            return False, None
        stored = self._job.runtime.values.read(_name(entry.key))
        if (last := self._still_true(stored, entry)) is None:
            return False, None
        now, until = self._job.clock.now(), last.ended + last.wait
        # A changed token means that a person has retried the job, which ends the wait.
        if entry.token != last.token or not last.ended <= now < until:
            return True, None
        return True, Hold(min(until, now + RECHECK_SECONDS), _REASON, failing=True)

    def _still_true(self, stored: Any, entry: Entry) -> Overrun | None:
        """A stored file, or another timeout, starts the count again."""
        last = Overrun(**stored) if stored else None
        current = last and last.began > (entry.covered_at or 0) and last.timeout == self._timeout
        return last if current else None

    def begin(self, attempt: Attempt[Any], *, known: bool) -> Overrun:
        """Count this try as an overrun, in advance, since a worker that is killed says nothing.

        A record with no trouble so far is spared the write. If its worker is killed, the next try
        finds that in the history.
        """
        entry = attempt.entry
        began = entry.claimed_at or 0
        this = Overrun(1, entry.token, began, attempt.deadline, self._timeout)
        killed = _last_try_was_killed(entry)
        if not (known or killed):
            return this

        def count(stored: Any) -> tuple[Any, Overrun]:
            last = self._still_true(stored, entry)
            if last and last.began >= began:  # This is a repeated write, or a late worker's.
                return stored, last if last.token == entry.token else this
            counted = replace(this, count=1 + (last.count if last else killed))
            return asdict(counted), counted

        return self._job.runtime.values.update(_name(entry.key), count, _KEEP_SECONDS)

    def confirm(self, key: str, this: Overrun) -> None:
        self._correct(key, replace(this, ended=self._job.clock.now()))

    def withdraw(self, key: str, this: Overrun) -> None:
        """The try ended in time, but with no file. It adds nothing, and earns no long wait."""
        if this.count > 1:
            self._correct(key, replace(this, count=this.count - 1, token=None))

    def _correct(self, key: str, this: Overrun) -> None:
        def correct(stored: Any) -> tuple[Any, None]:
            return stored if stored and stored["began"] > this.began else asdict(this), None

        self._job.runtime.values.update(_name(key), correct, _KEEP_SECONDS)


def _name(key: str) -> str:
    return f"overrun#{key}"


def _last_try_was_killed(entry: Entry) -> bool:
    ends = {"lease_expired", "succeeded", "not_delivered", "maybe_delivered", "rejected"}
    kinds = [event.kind for event in entry.history if event.kind in ends]
    return entry.failures > 0 and kinds[-1:] == ["lease_expired"]
