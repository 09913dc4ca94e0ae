"""Says which receivers are failing, since when and why, which an alarm's fixed text can't."""

from onceward.alerts.notice import quoted
from onceward.clock import utc
from onceward.core.values import SharedValues
from onceward.gate import survey
from onceward.gate.survey import Survey

# The kind of alarm that failing receivers raise.
ALARM = "breaker-open"
_LINES = 12


def failing(values: SharedValues, job: str) -> Survey:
    """As the latest sweep found them."""
    found = survey.read(values, job)
    return {name: found[name] for name in sorted(found) if found[name].failing_since}


def episodes(found: Survey) -> dict[str, str]:
    """What makes each one's trouble news: a new beginning, or a new address."""
    return {
        name: f"{each.failing_since} {each.reason if each.moved else ''}"
        for name, each in found.items()
    }


def text(job: str, found: Survey) -> str:
    lines = []
    for name, each in list(found.items())[:_LINES]:
        since = f"{utc(each.failing_since or 0):%Y-%m-%d %H:%M:%S} UTC"
        line = f"• {job}'s receiver {quoted(name)} is failing since {since}: {quoted(each.reason)}"
        moved = ". It has moved: check the new address, and put it in the settings."
        lines.append(line + (moved if each.moved else ""))
    if len(found) > _LINES:
        lines.append(f"{len(found) - _LINES:,} more.")
    return "\n".join(lines)
