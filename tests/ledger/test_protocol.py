"""Properties of the protocol, over any order of claims, late reports, lapses and cancels."""

from contextlib import suppress
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from onceward.core.outcomes import (
    Evidence,
    MaybeDelivered,
    NotDelivered,
    Rejected,
    Report,
    Succeeded,
)
from onceward.core.task import Rules, Task, Terms, Trigger
from onceward.errors import RefusedError
from onceward.ledger import actions, items, protocol
from onceward.ledger.entry import DELIVERY_STATUSES, Entry, State

RULES = Rules(
    repeatable=False, recurring=False, min_interval=0, give_up_after=5000, lease_seconds=70
)
# Each outcome that a worker may report, and whether the receiver really acted.
ENDINGS = [
    (Succeeded(), True),
    (MaybeDelivered("lost reply"), True),
    (MaybeDelivered("lost request"), False),
    (NotDelivered("refused"), False),
    (Rejected("bad"), False),
]
STEPS = st.lists(
    st.tuples(
        st.sampled_from(["work"] * 4 + ["report"] * 3 + ["redrive", "cancel", "retry", "evidence"]),
        st.sampled_from([0, 3, 80, 900]),
        st.sampled_from(ENDINGS),
    ),
    min_size=5,
    max_size=30,
)


def play(steps, task):
    """Yields the entry after each step, with the times at which the receiver acted."""
    now, acted, reports = 1.0, [], []
    entry = Entry("job", "key", "{}", now, State.WAITING, now)
    for number, (step, wait, (outcome, arrives)) in enumerate(steps):
        now, token = now + wait, f"token-{number}"
        if step == "work":
            entry = protocol.admit(entry, task, Trigger(now, token), RULES, now)
            entry = protocol.review(entry, task, RULES, now)
            entry = protocol.claim(entry, task, RULES, token, now + RULES.lease_seconds, now)
            if protocol.owns(entry, token):
                acted += [now] * arrives
                reports.append(Report(token, outcome))
        elif step == "report" and reports:
            report = reports.pop(0)
            entry = protocol.settle(entry, report, RULES, now)
            assert protocol.settle(entry, report, RULES, now) == entry
        elif step == "evidence" and acted:
            entry = protocol.take_evidence(entry, Evidence(entry.tag), RULES, now)
            assert entry.state is State.DONE
        elif step == "redrive":
            entry = protocol.redrive(entry, now, RULES, now)
        elif step in {"cancel", "retry"}:
            with suppress(RefusedError):
                entry = actions.by_hand(entry, entry, getattr(actions, step), "ops", token, now)
        yield entry, acted


@settings(max_examples=400)
@given(STEPS, st.sampled_from([0, 600]), st.sampled_from([None, 1000]))
def test_a_job_is_repeated_only_under_its_key_and_never_misreported(steps, key_lasts, expires_at):
    task = Task("key", Terms(deduplicates_for=key_lasts), expires_at=expires_at)
    for entry, acted in play(steps, task):
        if acted:
            assert acted[-1] - acted[0] <= key_lasts
            assert key_lasts or len(acted) == 1
            assert expires_at is None or acted[-1] < expires_at
            assert entry.state not in {State.DEAD, State.CANCELLED, State.EXPIRED}
        else:
            assert entry.state is not State.DONE
        assert entry.wake_at is not None or entry.state not in {State.WAITING, State.RUNNING}


@given(STEPS, st.text())
def test_any_entry_survives_being_stored(steps, body):
    for entry, _ in play(steps, Task("key")):
        stored = replace(entry, body=body)
        assert items.decode(items.encode(stored, retention=1)) == stored


@given(STEPS, st.lists(st.sampled_from([None, *DELIVERY_STATUSES]), min_size=1), st.randoms())
def test_evidence_gives_one_result_in_any_order_and_however_often_it_comes(steps, words, rng):
    *_, (entry, _) = play([("work", 0, ENDINGS[1]), *steps], Task("key"))
    other = Evidence(replace(entry, reference="another stage's").tag, "complained")
    assert protocol.take_evidence(entry, other, RULES, 1e6) == entry

    for word in rng.sample(words, len(words)):
        entry = protocol.take_evidence(entry, Evidence(entry.tag, word, word), RULES, 1e6)
    for word in words:
        assert protocol.take_evidence(entry, Evidence(entry.tag, word, word), RULES, 2e6) == entry
    strongest = next((word for word in reversed(DELIVERY_STATUSES) if word in words), None)
    assert (entry.state, entry.delivery, entry.delivery_code) == (State.DONE, strongest, strongest)
