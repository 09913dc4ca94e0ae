"""A flush from its queue to S3, beside its own two halves, and at ten times the size."""

from benchmarks.panos import add_record
from benchmarks.rig import Rig, check


def measure(backends):
    with Rig(backends) as rig:
        for record, count in enumerate([1, 1_000_000, 500_000, 5_000_000], 1):
            add_record(rig, record, count)
        file = str(rig.folder / "export")
        exporter = rig.ours("flush_halves:export_alone")
        uploader = rig.ours("flush_halves:upload_alone")
        turns = [
            (
                exporter.invoke({"record_id": 2, "to": file}).seconds,
                uploader.invoke({"from": file}).seconds,
                _flush(rig, 2, 1_000_000).seconds,
            )
            for _ in range(3)
        ]
        export, upload, whole = map(min, zip(*turns, strict=True))
        small, large = _flush(rig, 3, 500_000), _flush(rig, 4, 5_000_000)
    return [
        (
            f"Whole flush, 1,000,000 panos: {whole:.1f} s",
            f"time of the slower half (export {export:.1f} s, upload {upload:.1f} s)",
            whole / max(export, upload),
            "<= 1.3",
        ),
        (
            f"Whole flush, 5,000,000 panos: {large.seconds:.1f} s",
            "time of 500,000",
            large.seconds / small.seconds,
            "<= 11",
        ),
        (
            f"Whole flush, 5,000,000 panos: {large.megabytes:.0f} MB resident",
            f"memory of 500,000 ({small.megabytes:.0f} MB)",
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
