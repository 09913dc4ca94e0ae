"""Row-lock waits a minute in the whole database, which show the application's own trouble too."""

from typing import Any

from onceward.core.runtime import Runtime
from onceward.core.settings import DAY
from onceward.mysql.database import Database
from onceward.telemetry.metrics import Metric

# These counters need no privilege, which performance_schema would.
_COUNTERS = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Innodb_row_lock_waits', 'Uptime')"
_SERVER = "SELECT CONCAT(@@server_uuid, @@hostname) AS name"
# Several jobs may sample in the same minute. The first one reports.
_SHORTEST_INTERVAL = 30
# Uptime is in whole seconds, and is read a moment before the clock.
_SLACK = 5

Sample = dict[str, Any]


def measure(runtime: Runtime, database: Database) -> None:
    counters = {row["Variable_name"]: int(row["Value"]) for row in database.rows(_COUNTERS)}
    sample = {
        "at": runtime.clock.now(),
        "server": database.rows(_SERVER)[0]["name"],
        "waits": counters["Innodb_row_lock_waits"],
        "uptime": counters["Uptime"],
    }

    def advance(last: Sample | None) -> tuple[Sample, float | None]:
        if last and sample["at"] - last["at"] < _SHORTEST_INTERVAL:
            return last, None
        return sample, per_minute(last, sample) if last else None

    if (rate := runtime.values.update("row_lock_waits", advance, DAY)) is not None:
        runtime.metrics.write([(Metric.ROW_LOCK_WAITS, rate)])


def per_minute(last: Sample, sample: Sample) -> float | None:
    """None after a failover: another server's counter can't be compared."""
    if sample["server"] != last["server"]:
        return None
    elapsed = sample["at"] - last["at"]
    uptime, waits = sample["uptime"], sample["waits"]
    if waits < last["waits"] or uptime + _SLACK < elapsed or uptime < last["uptime"]:
        return float(60 * waits / max(uptime, 1))  # It restarted, and counts from zero.
    return float(60 * (waits - last["waits"]) / elapsed)
