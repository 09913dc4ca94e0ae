"""Counts the due rows that wait in MySQL. Counting reads each one, so every count has a cap."""

from collections.abc import Callable

from onceward.jobs.messages.pacer import Pacer
from onceward.jobs.messages.settings import Status
from onceward.jobs.messages.waiting import WaitingRows
from onceward.mysql.database import Row


def count_backlog(
    rows: WaitingRows, pacer: Pacer, in_line: Callable[[str], int], now: float, most: int
) -> dict[str, int]:
    """By channel. The rows in a channel's line are QUEUED too, and are left out."""
    if not rows.can_pace():
        return {}

    def count(groups: list[Row], status: Status, limit: int) -> int:
        same = [group for group in groups if group["status"] is status]
        return rows.count_due(same, now, limit) if same else 0

    counts = {}
    for channel, groups in pacer.groups(0).items():
        found = count(groups, Status.SCHEDULED, most)
        if found < most and any(group["status"] is Status.QUEUED for group in groups):
            line = in_line(channel)
            found += max(count(groups, Status.QUEUED, most - found + line) - line, 0)
        counts[channel] = found
    return {channel: found for channel, found in counts.items() if found}
