"""One attempt, from top to bottom: validate, gate, claim, perform, settle."""

from collections.abc import Mapping
from typing import Any, cast

from onceward.core import effects
from onceward.core.copies import replace
from onceward.core.job import Attempt, Job, TooLateError
from onceward.core.outcomes import MaybeDelivered, NotDelivered, Outcome, Rejected, Report
from onceward.core.settings import WIND_DOWN_SECONDS
from onceward.core.task import Hold
from onceward.errors import NotReadyError, OncewardError, SettingsError
from onceward.ledger import backoff, protocol
from onceward.ledger.entry import Entry
from onceward.telemetry.log import about, describe
from onceward.telemetry.metrics import Metric
from onceward.worker import stored_payloads
from onceward.worker.candidate import Candidate
from onceward.worker.claim import Claim
from onceward.worker.idempotency import run_once
from onceward.worker.turns import Ticket


class OutOfTimeError(OncewardError):
    """The invocation has too little time left to start an attempt."""


def attempt(job: Job[Any], candidate: Candidate, ticket: Ticket, deadline: float) -> bool:
    """Returns False if the job's turn was cancelled, so that it must ask for another."""
    task, clock = candidate.task, job.clock

    # 1. Validate. Whatever can fail harmlessly does so here, before the claim.
    expected = candidate.runnable()
    if expected is None:  # `Job.before_attempts` may have stopped it, or put it off.
        candidate.record()
        return True
    if task.hold:
        candidate.hold(task.hold)
        return True
    try:
        _require_time_in_function(job, task.terms.timeout_seconds)
        secrets, credentials = job.read_secrets(), job.ready(task)
    except Exception as error:  # noqa: BLE001 - logged, and the job waits
        job.log.failure("not_ready", error, **about(expected))
        age = clock.now() - (expected.failing_since or clock.now())
        until = clock.now() + backoff.by_age(age, at_least=job.limits.breaker_recovery_seconds)
        candidate.hold(Hold(until, f"not ready to send: {describe(error)}", failing=True))
        return True

    # 2. Gate. The turn is booked, but may be a moment away.
    if not ticket.wait():
        return False
    if clock.now() + task.terms.timeout_seconds + WIND_DOWN_SECONDS > deadline:
        raise OutOfTimeError("too little of the invocation is left to start an attempt")

    claim = Claim(job, candidate, deadline)

    def perform() -> Report:
        started = clock.now()
        with effects.observed() as observation:
            outcome, asked = _perform(job, candidate, secrets, credentials, deadline, observation)
        report = Report(claim.token, outcome, round(clock.now() - started, 3))
        before, entry = cast("Entry", claim.before), cast("Entry", candidate.entry)
        return ticket.judge(before, entry, report, observation) if asked else report

    # 3. Claim, 4. perform, 5. settle. Only the worker whose claim is granted goes past the first.
    report = run_once(
        task.key,
        deadline - clock.now(),
        claim=lambda: claim.take(ticket.count_wait),
        perform=perform,
        settle=claim.settle,
    )

    # The gate hears last, so that its trouble can never cost an outcome.
    if ticket.report() and report and candidate.entry:
        token, reason = report.token, report.outcome.reason
        candidate.entry = job.change(
            candidate.entry, lambda e, now: protocol.uphold_rejection(e, token, reason, now)
        )
    return True


def _perform(
    job: Job[Any],
    candidate: Candidate,
    secrets: Mapping[str, str],
    credentials: Any,
    deadline: float,
    observation: effects.Observation,
) -> tuple[Outcome, bool]:
    """The effect's outcome, and whether the job got as far as its receiver."""
    entry, task = cast("Entry", candidate.entry), candidate.task
    if entry.attempts == 1:
        late = job.clock.now() - (task.due_at or max(entry.created_at, entry.run_at))
        job.runtime.metrics.add(Metric.LATENESS_SECONDS, max(late, 0))
    if field := stored_payloads.lost_secret(job.payload, entry):
        return Rejected(f"{field}: an earlier release stored only its mask; send a new job"), False
    try:
        with effects.unobserved():
            # Every attempt must send the same thing, so this is the ledger's copy of the payload.
            payload = stored_payloads.restore(job.payload, entry)
            task = replace(task, expires_at=protocol.deadline(entry, task))
            claimed = Attempt(
                payload,
                task,
                entry,
                credentials,
                deadline,
                job.clock,
                secrets,
                job.runtime.is_in_settings,
            )
            claimed.check()
    except Exception as error:  # noqa: BLE001 - recorded as the outcome; nothing has left
        return NotDelivered(
            str(error) if isinstance(error, TooLateError) else describe(error)
        ), False
    try:
        outcome = job.perform(claimed)
    except TooLateError as error:
        return NotDelivered(str(error)), False
    except Exception as error:  # noqa: BLE001 - logged, and recorded as the outcome
        job.log.failure("effect_raised", error, **about(entry))
        if isinstance(error, NotReadyError) and not observation.request_made:
            return NotDelivered(f"not ready to send: {describe(error)}"), False
        return MaybeDelivered(describe(error), answer=ascii(error)), True
    if not isinstance(outcome, Outcome):
        return MaybeDelivered("perform() returned no outcome"), True
    # A job that rejects its own payload, with no request, says nothing about its receiver.
    by_itself = isinstance(outcome, Rejected) and (outcome.final or not observation.request_made)
    return outcome, not by_itself


def _require_time_in_function(job: Job[Any], timeout_seconds: float) -> None:
    if timeout_seconds + WIND_DOWN_SECONDS >= job.limits.function_timeout_seconds:
        raise SettingsError(
            f"a timeout of {timeout_seconds:g} s needs function_timeout_seconds of at least "
            f"{timeout_seconds + 2 * WIND_DOWN_SECONDS:g}"
        )
