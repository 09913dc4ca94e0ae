"""A job's pause switch, which is kept in the ledger's table."""

from typing import Any

from onceward.core.job import Job

# A pause takes hold within this long.
_CACHE_SECONDS = 5


class PauseSwitch:
    def __init__(self, job: Job[Any]) -> None:
        self._job = job
        self._values = job.runtime.values
        self._paused = False
        self._read_at = 0.0

    def is_paused(self) -> bool:
        now = self._job.clock.now()
        if now - self._read_at >= _CACHE_SECONDS:
            self._paused = self._job.is_paused()
            self._read_at = now
        return self._paused

    def switched_at(self) -> float:
        """When a person last paused or resumed the job, or 0."""
        return float((self._values.read(f"pause#{self._job.name}") or {}).get("at", 0))

    def set_paused(self, *, paused: bool, who: str) -> None:
        switch = {"paused": paused, "by": who, "at": self._job.clock.now()}
        self._values.write(f"pause#{self._job.name}", switch)
        self._read_at = 0
