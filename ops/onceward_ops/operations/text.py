"""Users' text, made harmless for a terminal or a spreadsheet."""

import re

# Control characters, those that reorder or break a line, and halves of a character.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def visible(text: str, *, lines: bool = False) -> str:
    """Spell out what a terminal would obey. With `lines`, line feeds stay."""
    return _UNSAFE.sub(lambda c: c[0] if lines and c[0] == "\n" else ascii(c[0])[1:-1], text)


def cell(value: object) -> str:
    """A CSV value that no spreadsheet takes for a formula."""
    text = visible("" if value is None else str(value))
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
    parts = (f"'{part}" if _FORMULA.match(part.lstrip('" ')) else part for part in text.split(";"))
    return ";".join(parts)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
