"""`dataclasses.replace`, many times as fast for a class with as many fields as an entry has.

A job that goes well is copied about fifty times. This doesn't call `__init__`, so it is only for
dataclasses that have no `__post_init__` and no slots.
"""

from typing import TYPE_CHECKING

__all__ = ["replace"]

if TYPE_CHECKING:  # mypy checks the names and the types of the changes only under this name.
    from dataclasses import replace
else:

    def replace(value: object, /, **changes: object) -> object:
        copy = object.__new__(type(value))
        object.__setattr__(copy, "__dict__", value.__dict__ | changes)
        return copy
