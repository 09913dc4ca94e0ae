"""What the CLI and the console need from a stack: some of its settings, and a way to MySQL."""

from collections.abc import Mapping

from constructs import Construct

from onceward_infra import grants, names
from onceward_infra.catalog import JobSpec
from onceward_infra.foundation import Foundation
from onceward_infra.profiles import profile
from onceward_infra.resources import output

# One person's command, and a colleague's. A third is throttled, and the CLI tries again.
_ADMIN_INSTANCES = 2


class Operations(Construct):
    def __init__(
        self, scope: Construct, *, foundation: Foundation, jobs: Mapping[str, JobSpec]
    ) -> None:
        super().__init__(scope, "Operations")
        settings = foundation.settings
        # Outputs, so that pausing and settling work even while every function is broken.
        output(self, names.STAGE, settings.stage)
        output(self, names.START_PAUSED, "yes" if settings.start_paused else "no")
        for name, spec in jobs.items():
            output(self, f"{names.pascal(name)}{names.PROFILE}", profile(spec, settings))
        if not any(spec.uses_database for spec in jobs.values()):
            return

        buckets = settings.flush.buckets.values() if "flush" in jobs else ()
        self.admin = foundation.function(
            self,
            names.ADMIN,
            handler="onceward.admin.handler.handle",
            timeout_seconds=names.ADMIN_TIMEOUT_SECONDS,
            secrets=[bucket.credentials_secret for bucket in buckets],
            mysql_connections=_ADMIN_INSTANCES,
            reserved_concurrency=_ADMIN_INSTANCES,
        )
        if "flush" in jobs:
            grants.record_removal(self.admin, foundation.bucket, settings.flush)
