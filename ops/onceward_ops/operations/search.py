"""Finding jobs, always through a key or an index."""

import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice

from onceward.batches import chunks
from onceward.built_ins import BUILT_INS
from onceward.errors import OncewardError
from onceward.ledger import table
from onceward.ledger.entry import Entry, State
from onceward.ledger.ledger import contact_hash
from onceward_ops.operations.client import Client, in_parallel

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_END_OF_TIME = 1e11
_BATCH = 100
_LONGEST_SEARCH_BYTES = 1000
# Allows for the index's lag and the workers' clocks.
_CATCH_UP_SECONDS = 5


class SearchError(OncewardError):
    """What was typed names no job, or more than one."""


@dataclass(frozen=True, kw_only=True)
class Filter:
    job: str | None = None
    states: Sequence[State] = ()
    # When the job entered its state.
    since: float | None = None
    until: float | None = None
    # A business id, a key or an e-mail address.
    about: str | None = None
    # Part of the reason.
    cause: str | None = None

    def admits(self, entry: Entry) -> bool:
        return (
            self.job in {None, entry.job}
            and (not self.states or entry.state in self.states)
            and (self.since is None or entry.since >= self.since)
            and (self.until is None or entry.since <= self.until)
            and (self.cause or "").casefold() in _causes(entry).casefold()
        )


def moment(text: str, now: float) -> float:
    """A time as people type it: how long ago, or a date and time with its offset."""
    if ago := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", text.strip()):
        return max(0, now - float(ago[1]) * _SECONDS[ago[2]])
    try:
        parsed = datetime.fromisoformat(text.strip())
    except ValueError:
        raise SearchError(f"{text!r} is no time; write 30m, 2h, 7d or 2026-03-01T09:00Z") from None
    if parsed.tzinfo is None:
        example = parsed.isoformat(timespec="minutes")
        raise SearchError(f"{text!r} has no time zone; write {example}Z or {example}+09:00")
    return min(max(0, parsed.timestamp()), _END_OF_TIME)


def business_id(text: str) -> tuple[str, str] | None:
    """The kind and the id in "Floorplan 87830", "floorplan:87830" or "Floorplan#87830"."""
    found = re.fullmatch(r"(\w+(?:(?:::|\.)\w+)*)[\s#:]+(\S.*)", text.strip())
    return (found[1].casefold(), found[2]) if found else None


def select(client: Client, wanted: Filter, limit: int | None = None) -> tuple[list[Entry], bool]:
    """The newest jobs that match, and whether there are more."""
    jobs = [client.job(wanted.job).name] if wanted.job else list(client.jobs)
    enough = None if limit is None else limit + 1
    if wanted.about is not None:
        narrowed = wanted != Filter(about=wanted.about)
        found = _about(client, jobs, wanted.about, None if narrowed else enough)
    else:
        started = client.clock.now()
        listed = _in_states(client, jobs, wanted, wanted.since or 0, enough)
        found = list(islice(filter(wanted.admits, listed), enough))
        if limit is None:  # A job that changed meanwhile has jumped to the part already read.
            found += _in_states(client, jobs, wanted, started - _CATCH_UP_SECONDS, None)
    latest = {(entry.job, entry.key): entry for entry in found}
    entries = sorted(filter(wanted.admits, latest.values()), key=lambda entry: -entry.since)
    return entries[:limit], limit is not None and len(entries) > limit


def one(client: Client, job: str, key: str) -> Entry:
    """The job with this key or, failing that, the only one with this business id."""
    if entry := client.job(job).ledger.get(job, _searchable(key)):
        return entry
    entries, _ = select(client, Filter(job=job, about=key))
    if not entries:
        raise SearchError(f"the ledger has no {job} {key}. {why_nothing(key, job)}")
    if len(entries) > 1:
        keys = "".join(f"\n  {entry.key}  ({entry.state})" for entry in entries[:10])
        raise SearchError(f"{key} fits {len(entries)} jobs; name one by its key:{keys}")
    return entries[0]


def why_nothing(text: str, job: str | None = None) -> str:
    """The likeliest reason that a search found nothing."""
    kind = (business_id(text) or (job, ""))[0]
    for name, plugin in BUILT_INS.items():
        traits = plugin.traits
        if traits.missing_hint and kind == name:
            return traits.missing_hint
        if traits.number_hint and kind in {None, name} and text.strip().isdecimal():
            return traits.number_hint
    return (
        "Its trigger may still be on the queue, have been invalid (look among the dead jobs), "
        "or never have been sent."
    )


def _searchable(text: str) -> str:
    if not text.strip() or len(text.encode(errors="replace")) > _LONGEST_SEARCH_BYTES:
        raise SearchError(f"an id or a key has 1 to {_LONGEST_SEARCH_BYTES:,} bytes")
    return text


def _about(client: Client, jobs: list[str], text: str, limit: int | None) -> list[Entry]:
    text = _searchable(text).strip()
    keys = [(job, text) for job in jobs]
    subjects = {
        f"{kind}:{text}" for job in jobs for kind in (job, client.jobs[job].traits.id_kind) if kind
    }
    if named := business_id(text):
        subjects.add(":".join(named))
        keys += [named] if named[0] in jobs else []
    searches = [(table.BY_SUBJECT, subject.casefold()) for subject in subjects]
    searches.append((table.BY_CONTACT, contact_hash(text)))
    found = in_parallel(lambda search: client.ledger.search(*search, limit), searches)
    return [*client.ledger.get_many(keys), *chain.from_iterable(found)]


def _in_states(
    client: Client, jobs: list[str], wanted: Filter, since: float, enough: int | None
) -> Iterator[Entry]:
    until = _END_OF_TIME if wanted.until is None else wanted.until
    if since > until:
        return

    def opened(listing: tuple[str, State]) -> Iterator[tuple[float, str, str]]:
        keys = client.ledger.in_state(
            *listing, since=since, until=until, page=min(enough or 1000, 1000)
        )
        first = list(islice(keys, 1))  # Here, so that the listings' first pages are read at once.
        return ((at, listing[0], key) for key, at in chain(first, keys))

    listings = [(job, state) for job in jobs for state in set(wanted.states or State)]
    merged = heapq.merge(*in_parallel(opened, listings), reverse=True)
    for chunk in chunks(((job, key) for _, job, key in merged), enough or 10 * _BATCH):
        yield from chain.from_iterable(in_parallel(client.ledger.get_many, chunks(chunk, _BATCH)))


def _causes(entry: Entry) -> str:
    return " ".join(filter(None, (entry.reason, entry.delivery, entry.delivery_code)))
