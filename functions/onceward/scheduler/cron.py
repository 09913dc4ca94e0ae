"""Each minute: enqueue a cron job's ticks that fall due before the next sweep.

A cursor in the ledger table says up to when the ticks are on the queue. It moves only after they
are sent, so a sweep that fails or never runs loses none. A tick that is sent twice is one job,
because its key is its scheduled time.
"""

import json
import logging
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from onceward.clock import utc
from onceward.core.job import Job
from onceward.core.settings import DAY
from onceward.queue import LOOK_AHEAD, Outgoing

# Missed ticks are made up this far back, which outlasts an outage over a weekend.
_MAKE_UP_SECONDS = 3 * DAY
# A changed schedule looks back only far enough to cover the deploy that changed it.
_DEPLOY_SECONDS = 300


def enqueue_ticks(job: Job[Any]) -> None:
    if not (job.cron and job.time_zone):
        return
    values, name, now = job.runtime.values, f"cron#{job.name}", job.clock.now()
    schedule, until = [job.cron, job.time_zone], now + LOOK_AHEAD
    cursor = values.read(name)
    if cursor is None:
        # A new stage starts paused, because the cron that it replaces may still be running.
        if job.is_paused():
            return
        cursor = {"schedule": schedule, "until": now}
        values.update(name, lambda stored: (stored or cursor, None))

    if cursor["schedule"] == schedule:
        after = max(cursor["until"], now - _MAKE_UP_SECONDS)
    else:
        after = max(min(cursor["until"], now), now - _DEPLOY_SECONDS)
    ticks = list(scheduled_times(job.cron, job.time_zone, after, until))
    job.queue.send(*(_trigger(tick, now) for tick in ticks))

    def advance(stored: dict[str, Any] | None) -> tuple[dict[str, Any], None]:
        return {"schedule": schedule, "until": max(until, (stored or cursor)["until"])}, None

    values.update(name, advance)
    if late := sum(tick.timestamp() < now - LOOK_AHEAD for tick in ticks):
        job.log.write("ticks_made_up", logging.WARNING, count=late)
    if after > cursor["until"]:
        since, to = utc(cursor["until"]).isoformat(), utc(after).isoformat()
        job.log.write("ticks_skipped", logging.ERROR, since=since, until=to)


def scheduled_times(expression: str, zone: str, after: float, until: float) -> Iterator[datetime]:
    """The times after `after` and up to `until`, by the zone's clocks."""
    from cronsim import CronSim  # Only a job that has a cron pays for the import.

    for tick in CronSim(expression, datetime.fromtimestamp(after, ZoneInfo(zone))):
        if tick.timestamp() > until:
            return
        # In an hour that is repeated, cronsim offers that hour's first pass again.
        if tick.timestamp() > after:
            yield tick


def _trigger(tick: datetime, now: float) -> Outgoing:
    at = tick.isoformat()
    body = json.dumps({"scheduled_at": at, "not_before": at, "source": "cron"})
    return Outgoing(body, delay=tick.timestamp() - now)
