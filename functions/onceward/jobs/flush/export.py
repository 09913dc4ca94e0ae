"""A record's file, streamed from one query."""

import secrets
import zlib
from collections.abc import Callable
from typing import NamedTuple

from pydantic_core import from_json

from onceward.jobs.flush import local_times
from onceward.jobs.flush.fast_path import plain_export
from onceward.jobs.flush.settings import FlushSettings, SetupError, holds
from onceward.mysql.database import Database

_AS_WHITESPACE = str.maketrans("01", " \t")
# The export writes a tab after a carriage return for each bad value that it leaves out. To JSON
# that is whitespace, and no string can hold it.
_BAD_VALUE = b"\r\t"
# MySQL only warns when it cuts a value at group_concat_max_len or max_allowed_packet.
_CUT_SHORT = {1260, 1301}


class Exported(NamedTuple):
    rows: int
    bad_values: int


class _Document:
    """The `document` setting, written around rows as they come."""

    def __init__(self, settings: FlushSettings, write: Callable[[bytes], None]) -> None:
        self.rows = 0
        self._write = write
        self._template = settings.document
        self._packer = zlib.compressobj(level=1, wbits=31) if settings.gzip else None
        opening, self._closing = settings.document.encode().split(b"{rows}")
        self._emit(opening)

    def add(self, text: bytes, rows: int) -> None:
        self._emit(b"," + text if self.rows else text)
        self.rows += rows

    def close(self) -> None:
        """Outside an array, `{rows}` has room for one row, and is null where there is none."""
        if self.rows > 1 and not holds(self._template, rows=2):
            raise SetupError(
                f"flush.sql.export gave {self.rows:,} rows, but flush.document has room for one; "
                "put {rows} in an array"
            )
        if not self.rows and not holds(self._template, rows=0):
            self._emit(b"null")
        self._emit(self._closing + _generation())
        if self._packer:
            self._write(self._packer.flush())

    def _emit(self, data: bytes) -> None:
        self._write(self._packer.compress(data) if self._packer else data)


def export(
    database: Database, settings: FlushSettings, record_id: int, write: Callable[[bytes], None]
) -> Exported:
    """Write the whole document. After an error, what was written must be thrown away."""
    document, bad_values = _Document(settings, write), 0
    plain = plain_export(database, settings.sql.export)
    sql = local_times.tagged(database, plain or settings.sql.export)

    def consume(rows: list[bytes]) -> None:
        nonlocal bad_values
        text = _joined(rows, document.rows, trusted=plain is not None)
        if _BAD_VALUE[:1] in text:  # Looking for one byte is many times faster than for two.
            bad_values += text.count(_BAD_VALUE)
        if not database.zone.is_utc:
            text = local_times.in_utc(text, database.zone)
        document.add(text, len(rows))

    warnings = database.stream(sql, consume, id=record_id)
    if any(warning["Code"] in _CUT_SHORT for warning in warnings):
        raise SetupError(
            "MySQL cut a value of flush.sql.export short, at group_concat_max_len or "
            "max_allowed_packet; give one row for each item, and no aggregate"
        )
    document.close()
    return Exported(document.rows, bad_values)


def write_empty(settings: FlushSettings, write: Callable[[bytes], None]) -> None:
    _Document(settings, write).close()


def _joined(rows: list[bytes], before: int, *, trusted: bool) -> bytes:
    """The rows with commas between them, if each is one JSON value."""
    try:
        text = b",".join(rows)
    except TypeError:
        raise SetupError(
            "flush.sql.export gave a row that is NULL or isn't text; CONCAT is NULL if any "
            "of its arguments is"
        ) from None
    if not (trusted and _is_utf8(text)) and _count_values(text) != len(rows):
        number = next(n for n, row in enumerate(rows, before + 1) if _count_values(row) != 1)
        raise SetupError(f"row {number} of flush.sql.export isn't one JSON value in UTF-8")
    return text


def _is_utf8(text: bytes) -> bool:
    """A ucs2 column can hold half of a surrogate pair, which MySQL passes on unchecked."""
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True


def _count_values(text: bytes) -> int | None:
    """How many JSON values this lists, or None if it is no such list."""
    try:
        return len(from_json(b"[%b]" % text, allow_inf_nan=False, cache_strings="keys"))
    except ValueError:
        return None


def _generation() -> bytes:
    """Random trailing whitespace, so that no two files have one ETag, whatever their JSON's shape.

    Otherwise panos that changed and changed back would restore an old ETag, and let a late worker
    through the fence.
    """
    return f"{secrets.randbits(64):064b}\n".translate(_AS_WHITESPACE).encode()
