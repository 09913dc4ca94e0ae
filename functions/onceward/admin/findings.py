"""What `onceward doctor` reports, and how one check becomes a finding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from onceward.admin.dispatch import EXPECTED_ERRORS

Level = Literal["ok", "skipped", "warning", "failed"]


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    detail: str
    fix: str = ""


@dataclass(frozen=True)
class Doubt:
    """A probe's answer when nothing is broken, but something should be looked at."""

    detail: str
    fix: str


@dataclass(frozen=True)
class Check:
    name: str
    # Says what it found, and raises if that is a failure.
    probe: Callable[[], str | Doubt]
    fix: str

    def run(self) -> Finding:
        try:
            found = self.probe()
        except EXPECTED_ERRORS as error:
            return Finding(self.name, "failed", str(error) or type(error).__name__, self.fix)
        if isinstance(found, Doubt):
            return Finding(self.name, "warning", found.detail, found.fix)
        return Finding(self.name, "ok", found)
