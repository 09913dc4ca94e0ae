"""One stage as one stack."""

from pathlib import Path

from aws_cdk import Annotations, Stack
from constructs import Construct

from onceward.settings import Settings
from onceward_infra import grants, names, readiness
from onceward_infra.api import ReservationApi
from onceward_infra.catalog import enabled_jobs
from onceward_infra.foundation import Foundation
from onceward_infra.job import JobConstruct
from onceward_infra.operations import Operations
from onceward_infra.resources import output
from onceward_infra.target import Target


class OncewardStack(Stack):
    """`folder` holds the code of the team's own jobs."""

    def __init__(self, scope: Construct, *, settings: Settings, folder: Path = Path()) -> None:
        readiness.check(settings)
        target = Target.of(scope, settings)
        super().__init__(
            scope,
            settings.stack_name,
            env=target.env,
            synthesizer=target.synthesizer,
            termination_protection=target.real,
            description=f"onceward's background jobs, stage {settings.stage}",
        )
        self.foundation = Foundation(self, "Foundation", settings=settings, folder=folder)
        self.jobs = {
            name: JobConstruct(self, foundation=self.foundation, spec=spec)
            for name, spec in enabled_jobs(settings).items()
        }
        if flush := self.jobs.get("flush"):
            grants.record_files(flush.worker, self.foundation.bucket, settings.flush)
        if message := self.jobs.get("message"):
            grants.email(message.worker, settings.messages)
        if settings.messages.serves_api:
            ReservationApi(self, foundation=self.foundation, job=self.jobs["message"])
        Operations(self, foundation=self.foundation, jobs=enabled_jobs(settings))

        self._announce(settings)

    def _announce(self, settings: Settings) -> None:
        connections = self.foundation.mysql_connections
        output(self, names.MYSQL_CONNECTIONS, str(sum(connections.values())))
        shares = ", ".join(f"{name} {count}" for name, count in connections.items())
        Annotations.of(self).add_info(
            f"This stack opens at most {sum(connections.values())} MySQL connections ({shares})."
            if connections
            else "This stack opens no MySQL connections."
        )
        if settings.start_paused:
            stage = f"--stage {settings.stage}"
            output(
                self,
                "NextSteps",
                f"Each new job starts paused. Run `onceward doctor {stage}`, stop the old workers, "
                f"then run `onceward resume JOB {stage}`. `onceward status {stage}` shows which "
                "are paused.",
            )
