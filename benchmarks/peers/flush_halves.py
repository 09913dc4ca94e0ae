"""Each half of onceward's own flush by itself, run from the real bundle."""

from contextlib import closing
from pathlib import Path

from onceward.core.runtime import Runtime
from onceward.jobs.flush.export import export
from onceward.jobs.flush.job import FlushJob
from onceward.jobs.flush.upload import Upload

job = FlushJob(Runtime.from_environment())


def export_alone(event, _context):
    with Path(event["to"]).open("wb") as file:
        return export(job.database, job.settings, event["record_id"], file.write)


def upload_alone(event, _context):
    target = job.buckets.file(None, 0)
    with (
        closing(Upload(target, target.fence(), {})) as upload,
        Path(event["from"]).open("rb") as file,
    ):
        while data := file.read(256 * 1024):
            upload.write(data)
        upload.wait(300)
        upload.commit()
