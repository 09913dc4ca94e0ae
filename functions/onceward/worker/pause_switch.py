"""A job's pause switch, as a worker or an operator uses it."""

from typing import Any

from onceward.core.job import Job
from onceward.gate import switch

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
        stored = switch.read(self._values, self._job.name)
        return stored.at if stored else 0

    def set_paused(self, *, paused: bool, who: str) -> None:
        switched = switch.Switch(paused, who, self._job.clock.now())
        switch.write(self._values, self._job.name, switched)
        self._read_at = 0
