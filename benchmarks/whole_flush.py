"""A flush from its queue to S3, beside its own two halves, and at ten times the size."""

from benchmarks.panos import add_record
from benchmarks.rig import Rig, check

_SMALL, _LARGE = 200_000, 2_000_000


def measure(backends):
    with Rig(backends) as rig:
        for record, count in enumerate([1, _SMALL, _LARGE], 1):
            add_record(rig, record, count)
        file = str(rig.folder / "export")
        exporter = rig.ours("flush_halves:export_alone")
        uploader = rig.ours("flush_halves:upload_alone")
        turns = [
            (
                exporter.invoke({"record_id": 2, "to": file}).seconds,
                uploader.invoke({"from": file}).seconds,
                _flush(rig, 2, _SMALL),
            )
            for _ in range(3)
        ]
        exports, uploads, wholes = zip(*turns, strict=True)
        export, upload = min(exports), min(uploads)
        small, large = min(wholes, key=lambda each: each.seconds), _flush(rig, 3, _LARGE)
    return [
        (
            f"Whole flush, {_SMALL:,} panos: {small.seconds:.1f} s",
            f"time of the slower half (export {export:.1f} s, upload {upload:.1f} s)",
            small.seconds / max(export, upload),
            "<= 1.3",
        ),
        (
            f"Whole flush, {_LARGE:,} panos: {large.seconds:.1f} s",
            f"time of {_SMALL:,}",
            large.seconds / small.seconds,
            "<= 11",
        ),
        (
            f"Whole flush, {_LARGE:,} panos: {large.megabytes:.0f} MB resident",
            f"memory of {_SMALL:,} ({small.megabytes:.0f} MB)",
            large.megabytes / small.megabytes,
            "<= 1.2",
        ),
    ]


def _flush(rig, record, count):
    """On a new instance, warmed by a record of one pano."""
    worker = rig.ours("onceward.handlers:work", "flush")
    for each in (1, record):
        rig.resources.dynamodb.delete_item(
            TableName=rig.resources.name, Key={"id": {"S": f"job#flush#{each}"}}
        )
        rig.enqueue("flush", [{"record_id": each}])
        answer = rig.deliver("flush", worker)
    address = {"Bucket": rig.resources.name, "Key": f"records/{record}/geo_coordinates.json"}
    stored = rig.resources.s3.get_object(**address)["Body"].read()
    check(stored.count(b'{"type":"Feature",') == count, "the stored file lacks panos")
    rig.resources.s3.delete_object(**address)
    return answer
