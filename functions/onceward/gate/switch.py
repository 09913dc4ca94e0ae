"""A whole job's pause switch, as it is stored. A receiver's pause is part of its gate."""

from typing import NamedTuple

from onceward.core.values import SharedValues


class Switch(NamedTuple):
    """This is a stored format."""

    paused: bool
    by: str
    at: float


def read(values: SharedValues, job: str) -> Switch | None:
    """None until a person has paused or resumed the job."""
    stored = values.read(_name(job))
    return Switch(**stored) if stored else None


def write(values: SharedValues, job: str, switch: Switch) -> None:
    values.write(_name(job), switch._asdict())


def _name(job: str) -> str:
    return f"pause#{job}"
