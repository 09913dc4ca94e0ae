"""One attempt of a team's own job, from the code on disk and not from the deployed bundle.

MySQL, the secrets, S3 and other jobs' queues are the local stack's. The ledger and the job's own
queue are in memory. A deployed worker can't see them, so it can't run the job with older code,
however long a person stays at a breakpoint.
"""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zoneinfo import ZoneInfo

from onceward.clock import Clock, utc
from onceward.core.callbacks import URL_VARIABLE
from onceward.core.job import Job
from onceward.core.runtime import Runtime
from onceward.core.settings import DAY
from onceward.handlers import Handlers
from onceward.ledger.entry import Entry
from onceward.ledger.store import new_token
from onceward.queue import Queue
from onceward.testing.runtime import Memory, MemoryRuntime, work
from onceward_ops.local import environment
from onceward_ops.local.errors import LocalStackError
from onceward_ops.local.settings import resolve
from onceward_ops.local.stage import local_stage
from onceward_ops.local.state import State


def run_once(
    state: State, config: Path, name: str, body: str | None, overrides: Mapping[str, str]
) -> Entry:
    """This changes the process's variables and import path, as a function would have them."""
    settings = resolve(config, {}, state.standins_url).model_dump(mode="json")
    if (table := settings["jobs"].get(name)) is None:
        raise LocalStackError(
            f"{config} has no [jobs.{name}]; `onceward new` adds a job of your own, and "
            "`onceward invoke` runs a built-in one"
        )
    # The one trigger is run at once, even on a stage that starts paused.
    settings["start_paused"], table["debounce_seconds"] = False, 0
    deployed = local_stage(state)
    for variable in [each for each in os.environ if each.startswith("AWS_")]:
        del os.environ[variable]
    os.environ.update(
        # The run's ledger is in memory, so a callback gets an address that only answers.
        {URL_VARIABLE: f"{state.standins_url}/health"}
        | {**table["environment"], **deployed.variables, **overrides}
        | environment.confined(state.endpoint_url)
    )
    sys.path.insert(0, str(config.resolve().parent))

    class OwnQueueInMemory(MemoryRuntime):
        def queue(self, job: str, kind: str = "QUEUE", *, config: Any = None) -> Queue:
            if job == name:
                return super().queue(job, kind)
            return Runtime.queue(self, job, kind, config=config)

        def queue_url(self, job: str, kind: str = "QUEUE") -> str:
            return (MemoryRuntime if job == name else Runtime).queue_url(self, job, kind)

    # A new name gives the run a new Idempotency-Key, so that no receiver replays an old answer.
    memory = Memory(f"run-{new_token()}", Clock())
    job_class = resolve_name(table["handler"])
    if not (isinstance(job_class, type) and issubclass(job_class, Job)):
        raise LocalStackError(f"{table['handler']} isn't a subclass of onceward's Job")
    if job_class.name != name:
        raise LocalStackError(f"[jobs.{name}] must have the name of its class, {job_class.name}")
    job = job_class(OwnQueueInMemory(settings, os.environ, deployed.session, memory))

    queue = memory.queue(name)
    queue.put(_tick_for_now(job) if body is None else body)
    # The invocation lasts a day, so that no time limit ends a session in the debugger.
    work(Handlers(job).work, queue.take(1, DAY), DAY)
    if not (entries := memory.entries()):
        reasons = [line.get("reason") or line.get("error") for line in memory.logs]
        raise LocalStackError(f"it never became a job: {'; '.join(filter(None, reasons))}")
    return entries[0]


def _tick_for_now(job: Job[Any]) -> str:
    if "scheduled_at" not in job.payload.model_fields:
        fields = ", ".join(name for name in job.payload.model_fields if name != "source")
        raise LocalStackError(f"{job.name} needs a BODY: a JSON object with {fields}")
    now = utc(int(job.clock.now())).astimezone(ZoneInfo(job.time_zone or "UTC"))
    return json.dumps({"scheduled_at": now.isoformat()})
