"""Validation errors in the settings file's own terms, with the key that was probably meant."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

_Key = tuple[str, ...]
_ANY_NAME = "NAME"
_WORDING = {
    "missing": "is missing",
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "tuple_type": "must be a list, in square brackets",
    "string_type": "must be text, in quotes",
}


def explain(error: ValidationError, model: type[BaseModel], tables: dict[str, Any]) -> list[str]:
    """One line for each key that is wrong."""
    known = list(dict.fromkeys(_keys(model, ())))
    found: dict[_Key, list[str]] = {}
    for detail in error.errors():
        if detail["type"] == "default_factory_not_called":  # It only follows from another error.
            continue
        key = _as_written(detail, tables)
        found.setdefault(key, []).append(_problem(detail, key, known))
    # A value that may be a table or a word fails both ways. The errors inside the table suffice.
    return [
        f"{'.'.join(key)}: {', or '.join(dict.fromkeys(problems))}"
        for key, problems in found.items()
        if not any(other[: len(key)] == key and other != key for other in found)
    ]


def _keys(annotation: Any, table: _Key) -> Iterator[_Key]:
    if get_origin(annotation) is dict:
        yield from _keys(get_args(annotation)[1], (*table, _ANY_NAME))
    elif get_origin(annotation):
        for choice in get_args(annotation):
            yield from _keys(choice, table)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield (*table, name)
            yield from _keys(field.annotation, (*table, name))


def _as_written(detail: ErrorDetails, value: Any) -> _Key:
    """The error's location, without the names that pydantic adds for a union's members."""
    key = []
    missing = detail["type"] == "missing"
    for part in detail["loc"][:-1] if missing else detail["loc"]:
        if isinstance(value, dict) and part in value:
            key.append(str(part))
            value = value[part]
    return (*key, str(detail["loc"][-1])) if missing else tuple(key)


def _problem(detail: ErrorDetails, key: _Key, known: list[_Key]) -> str:
    if detail["type"] == "extra_forbidden":
        return f"unknown key; {_suggestion(key, known)}"
    message = _WORDING.get(detail["type"], detail["msg"])
    return message.removeprefix("Value error, ").replace("Input should", "must")


def _suggestion(key: _Key, known: list[_Key]) -> str:
    *table, name = key
    beside = [
        other[-1]
        for other in known
        if len(other) == len(key)
        and all(part in {given, _ANY_NAME} for part, given in zip(other, table, strict=False))
    ]
    if name in beside:
        return "it belongs to another provider"
    close = get_close_matches(name.lower(), beside, n=1, cutoff=0.8)
    elsewhere = [".".join(other) for other in known if other[-1] == name]
    meant = close or elsewhere or get_close_matches(name.lower(), beside, n=1)
    if meant:
        return f"did you mean {' or '.join(meant)}?"
    return f"this table takes {', '.join(beside)}"
