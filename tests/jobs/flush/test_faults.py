"""A record's file never goes backwards and is never partial."""

import io

import pytest
from botocore.awsrequest import AWSResponse
from urllib3 import HTTPResponse

from onceward.jobs.flush import upload
from onceward.jobs.flush.settings import OWN
from onceward.ledger.entry import State
from tests.jobs.flush.test_timing import latitude, state
from tests.support.faults import LEDGER_WRITE


@pytest.fixture(params=["s3.PutObject", "s3.CompleteMultipartUpload"])
def commit(request, monkeypatch):
    if "Multipart" in request.param:
        monkeypatch.setattr(upload, "PART_BYTES", 100)
    return request.param


def request_flush(world, record, seconds=0):
    world.enqueue("flush", {"record_id": record})
    world.run("flush", seconds)


def open_uploads(world):
    return world.resources.s3.list_multipart_uploads(Bucket=world.resources.name).get("Uploads", [])


def test_a_request_behind_a_dead_workers_lease_runs_when_it_ends(world):
    record = world.add_record()
    world.faults.crash(LEDGER_WRITE, applied=True, matching="flush#running")
    request_flush(world, record, 10)
    request_flush(world, record, 280)
    assert world.file(record) is None

    world.run("flush", 30)
    assert world.file(record)
    assert (state(world, record), world.states("flush")) == ("fresh", [State.DONE])


@pytest.mark.parametrize("changes", [[2], [2, 37.5]])
def test_a_late_worker_cant_overwrite_a_newer_file(world, commit, changes):
    record = world.add_record()
    request_flush(world, record, 10)
    world.sql("UPDATE panos SET latitude = 1")

    def freeze():
        other = world.instance("flush")
        for value in changes:
            world.clock.sleep(400)
            world.sql("UPDATE panos SET latitude = %s", value)
            world.enqueue("flush", {"record_id": record})
            world.work("flush", instance=other)
            assert latitude(world, record) == value

    rule = world.faults.before(commit, freeze)
    request_flush(world, record)

    assert rule.hits == 1 + len(changes)
    assert (latitude(world, record), open_uploads(world)) == (changes[-1], [])


def test_a_lost_reply_is_followed_by_a_new_etag_and_a_new_snapshot(world, commit):
    record = world.add_record()
    world.faults.lose_reply(commit, meanwhile=lambda: world.sql("UPDATE panos SET latitude = 3"))
    request_flush(world, record)

    assert (state(world, record), world.entry("flush").attempts) == ("fresh", 1)
    if commit == "s3.PutObject":  # A repeated completion succeeds, so it needs no second try.
        assert latitude(world, record) == 3


def test_a_409_repeats_the_whole_upload(world, commit):
    def conflict(request, _send):
        body = io.BytesIO(b"<Error><Code>ConditionalRequestConflict</Code></Error>")
        return AWSResponse(request.url, 409, {}, HTTPResponse(body, preload_content=False))

    record = world.add_record()
    world.faults.on(commit, conflict)
    request_flush(world, record)

    assert world.faults.calls.count("s3.HeadObject") == 2
    assert (latitude(world, record), state(world, record), open_uploads(world)) == (
        37.5,
        "fresh",
        [],
    )


def test_a_file_that_is_deleted_meanwhile_is_written_again(world):
    record = world.add_record()
    request_flush(world, record, 10)
    address = {"Bucket": world.resources.name, "Key": f"records/{record}/geo_coordinates.json"}
    world.faults.before("s3.PutObject", lambda: world.resources.s3.delete_object(**address))
    request_flush(world, record)

    assert world.file(record)


def test_a_connection_killed_in_mid_read_leaves_the_old_file(world, monkeypatch):
    record = world.add_record(panos=80_000)
    address = {"Bucket": world.resources.name, "Key": f"records/{record}/geo_coordinates.json"}
    world.resources.s3.put_object(Body=b'"old"', **address)
    monkeypatch.setattr(upload, "PART_BYTES", 100_000)
    write = upload.Upload.write

    def kill_after_a_part(self, data):
        write(self, data)
        for query in world.sql("SHOW FULL PROCESSLIST"):
            if "Feature" in (query["Info"] or "") and "s3.UploadPart" in world.faults.calls:
                world.sql("KILL %s", query["Id"])

    with monkeypatch.context() as patch:
        patch.setattr(upload.Upload, "write", kill_after_a_part)
        world.enqueue("flush", {"record_id": record})
        world.work("flush")
    assert "MySQL error" in world.entry("flush").reason
    assert (world.file(record), state(world, record), open_uploads(world)) == (
        "old",
        "refreshing",
        [],
    )

    world.run("flush", 5)
    assert len(world.file(record)["features"]) == 80_000


def test_a_slow_upload_doesnt_stall_the_read(world, monkeypatch):
    monkeypatch.setattr(upload, "PART_BYTES", 100_000)
    record, database = world.add_record(panos=9000), world.job("flush").database

    def wait_for_the_export_to_end():
        with database.exclusively():
            pass

    rule = world.faults.before("s3.UploadPart", wait_for_the_export_to_end, times=99)
    request_flush(world, record)

    assert rule.hits > 4
    assert len(world.file(record)["features"]) == 9000


def test_a_failed_part_leaves_no_open_upload(world, monkeypatch):
    monkeypatch.setattr(upload, "PART_BYTES", 100)
    record = world.add_record()
    world.faults.down("s3.UploadPart")
    request_flush(world, record)

    assert (world.file(record), state(world, record), open_uploads(world)) == (
        None,
        "refreshing",
        [],
    )


def test_a_dead_region_doesnt_hold_up_the_others(world):
    world.configure("flush.buckets.far", name="far", endpoint_url=world.standins.url)
    world.standins.stop()
    far = [world.add_record(region="far") for _ in range(8)]
    near = world.add_record()
    world.enqueue("flush", *[{"record_id": record} for record in [*far, near]])
    world.run("flush", 10)

    assert state(world, near) == "fresh"
    assert sorted(world.states("flush")) == [State.DONE] + [State.WAITING] * 8
    assert [name for name in ("far", OWN) if world.job("flush").gates.status(name).reason] == [
        "far"
    ]


def test_a_missing_bucket_is_named_after_one_export(world):
    world.configure("flush.buckets.gone", name="no-such-bucket", region="us-east-1")
    request_flush(world, world.add_record(region="gone"))

    assert "NoSuchBucket" in world.entry("flush").reason
    assert world.faults.calls.count("s3.PutObject") == 1


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match"])
def test_a_store_that_ignores_a_condition_gets_no_file(world, commit, header):
    def ignore(request, _send):
        request.headers.pop(header, None)

    url = world.resources.backends.endpoint_url
    world.configure("flush.buckets.own", name=world.resources.name, endpoint_url=url)
    record, rule = world.add_record(region="own"), world.faults.on(commit, ignore, times=99)
    request_flush(world, record, 10)
    assert (world.file(record), world.states("flush"), open_uploads(world)) == (None, ["dead"], [])
    assert f"flush.buckets.own ignores {header.replace('-', '')}" in world.entry("flush").reason

    rule.times = 0
    request_flush(world, record, 10)
    assert latitude(world, record) == 37.5


def test_long_exports_dont_use_up_each_others_time(world):
    world.faults.before("s3.PutObject", lambda: world.clock.sleep(80), times=99)
    world.enqueue("flush", *[{"record_id": world.add_record()} for _ in range(10)])
    world.drain("flush")

    assert [(e.state, e.attempts) for e in world.entries("flush")] == [(State.DONE, 1)] * 10
