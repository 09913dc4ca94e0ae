"""Steady traffic on a deployed stack, in real time, while Lambdas are killed and MySQL restarts."""

import json
import random
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from onceward.core.settings import DAY
from onceward_ops.local.stack import Options, running, up
from tests.support.deployed import Deployed, case, eventually

pytestmark = pytest.mark.acceptance

ROUNDS = 300
ROUND_SECONDS = 0.5
RECORDS = range(1, 6)
PANOS = 20
TIMEOUT = 30


@pytest.fixture
def deployed(tmp_path):
    """A stack of its own. Its channel `keyed` deduplicates, and its case reference is unique."""
    limits = {"function_timeout_seconds": TIMEOUT, "max_concurrency": 3}
    overlay = {"flush": limits, "messages": limits, "cases": limits}
    with running(tmp_path, Options(overlay=overlay)) as stack:
        keyed = {"url": f"{stack.state.standins_url}/provider", "deduplicates_for_seconds": DAY}
        overlay["messages"] = {**limits, "channels": {"keyed": keyed}}
        deployed = Deployed(up(tmp_path, Options(overlay=overlay)))
        deployed.provider.tell("set", latency_seconds=1, deduplicates_for_seconds=DAY)
        deployed.salesforce.tell("set", latency_seconds=1, reference_is_unique=True)
        yield deployed


def add_records(deployed):
    deployed.sql("INSERT INTO teams (id, domain) VALUES (1, 'example.com')")
    for record in RECORDS:
        deployed.sql("INSERT INTO records (id, team_id) VALUES (%s, 1)", record)
        deployed.sql(
            "INSERT INTO captures (id, record_id, published_at) VALUES (%s, %s, NOW())",
            *(record, record),
        )
        deployed.sql(
            "INSERT INTO panos (record_id, capture_id, heading, published_at) VALUES "
            + ", ".join([f"({record}, {record}, 0, NOW())"] * PANOS)
        )


def traffic(deployed, number):
    deployed.sql(
        "INSERT INTO scheduled_messages (id, channel, recipient, body, send_at) "
        "VALUES (%s, %s, '+15550100', 'Hello', UTC_TIMESTAMP())",
        *(number, "keyed" if number % 2 else "default"),
    )
    record = RECORDS[number % len(RECORDS)]
    deployed.sql("UPDATE panos SET heading = %s WHERE record_id = %s", number, record)
    deployed.send("flush", {"record_id": record})
    for _ in range(2):
        deployed.send("message", {"id": number})
        deployed.send("case", case(number))


def kill_a_lambda(deployed, rng):
    """The children of this stack's own emulator are its Lambda instances."""
    instances = psutil.Process(deployed.stack.backends.emulator.pid).children()
    with suppress(psutil.NoSuchProcess, IndexError):
        rng.choice(instances).kill()
        return 1
    return 0


def heading_in_file(deployed, s3, record):
    try:
        stored = s3.get_object(
            Bucket=deployed.stage.bucket, Key=f"records/{record}/geo_coordinates.json"
        )
    except s3.exceptions.NoSuchKey:
        return 0
    headings = [each["properties"]["heading"] for each in json.load(stored["Body"])["features"]]
    assert headings == headings[:1] * PANOS, "the file is partial"
    return headings[0]


def is_drained(deployed):
    time.sleep(3)
    entries = [entry for job in ("flush", "message", "case") for entry in deployed.entries(job)]
    unsent = deployed.sql(
        "SELECT id FROM scheduled_messages WHERE status IN ('SCHEDULED', 'QUEUED', 'PROCESSING')"
    )
    queued = sum(
        int(count)
        for job in deployed.stage.jobs.values()
        for url in (job.queue_url, job.dlq_url)
        for name, count in deployed.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])[
            "Attributes"
        ].items()
        if name.startswith("ApproximateNumberOfMessages")
    )
    busy = {"waiting", "running", "submitted"} & {entry["state"] for entry in entries}
    return not (unsent or queued or busy)


def takeovers(entry):
    """The seconds from each claim of a killed worker until the job moved on."""
    claimed = {e["ref"]: e["at"] for e in entry["history"] if e["kind"] == "claimed"}
    expired = [e for e in entry["history"] if e["kind"] == "lease_expired" and e["ref"] in claimed]
    return [event["at"] - claimed[event["ref"]] for event in expired]


def test_the_promises_hold_while_lambdas_are_killed_and_mysql_restarts(deployed):
    rng, s3 = random.Random(0), deployed.stage.session.client("s3")
    numbers, kills, seen = range(1, ROUNDS + 1), 0, dict.fromkeys(RECORDS, 0)
    add_records(deployed)
    for number in numbers:
        traffic(deployed, number)
        time.sleep(ROUND_SECONDS * rng.random())
        if number % 4 == 0:
            kills += kill_a_lambda(deployed, rng)
        if number in {ROUNDS // 3, 2 * ROUNDS // 3}:
            deployed.stack.backends.restart_mysql()
        record = rng.choice(RECORDS)
        before, seen[record] = seen[record], heading_in_file(deployed, s3, record)
        assert seen[record] >= before, "the file went backwards"
        time.sleep(ROUND_SECONDS / 2)
    eventually(lambda: is_drained(deployed), seconds=900)

    last = dict(deployed.sql("SELECT record_id, MAX(heading) FROM panos GROUP BY record_id"))
    assert {record: heading_in_file(deployed, s3, record) for record in RECORDS} == last
    cases = Counter(each["subject"] for each in deployed.salesforce.accepted)
    assert cases == {f"Floorplan {number}": 1 for number in numbers}

    # The provider would hide a repeat on the channel without keys, so its requests are counted.
    posts = Counter(json.loads(each["body"])["id"] for each in deployed.provider.requests)
    accepted = Counter(each["id"] for each in deployed.provider.accepted)
    rows = deployed.sql("SELECT id, channel, status FROM scheduled_messages")
    for number, channel, status in rows:
        if channel == "keyed":
            assert (status, accepted[number]) == ("COMPLETED", 1), number
        else:
            assert (status, posts[number]) in {("COMPLETED", 1), ("UNKNOWN", 1), ("UNKNOWN", 0)}

    entries = [entry for job in ("flush", "message", "case") for entry in deployed.entries(job)]
    unknown = [entry for entry in entries if entry["state"] != "done"]
    assert all(entry["job"] == "message" and takeovers(entry) for entry in unknown)
    delays = [delay for entry in entries for delay in takeovers(entry)]
    assert delays, "no kill hit a claimed job, so this run proved little"
    print(
        f"{kills} kills hit {len(delays)} claims, which moved on within {max(delays):.0f} s. "
        f"{len(unknown)} of {len(rows)} messages needed a person."
    )
