"""What each minute's sweep found of a job's receivers.

It is stored for those who can't run the job's own code: an operator, and the alert functions.
"""

from pydantic import BaseModel, ConfigDict

from onceward.core.values import SharedValues


class Sighting(BaseModel):
    """One receiver. This is a stored format."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    # The due jobs that wait outside the ledger, as `Job.backlog` counts them.
    backlog: int = 0
    # Set while it is failing and meant to be sending.
    failing_since: float | None = None
    reason: str = ""
    moved: bool = False
    # While its line should be moving: the keys at the front, and since when none of them has left.
    # With no line, it is since when nothing of the backlog has gone.
    front: tuple[str, ...] = ()
    still_since: float | None = None


Survey = dict[str, Sighting]


def read(values: SharedValues, job: str) -> Survey:
    """By receiver. It is empty until the job's first sweep."""
    stored = values.read(f"survey#{job}") or {}
    return {name: Sighting.model_validate(fields) for name, fields in stored.items()}


def write(values: SharedValues, job: str, survey: Survey) -> None:
    stored = {n: each.model_dump(mode="json", exclude_defaults=True) for n, each in survey.items()}
    values.write(f"survey#{job}", stored)
