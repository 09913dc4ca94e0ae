"""Small flushes on one warm instance, beside a plain handler: the rate, and the CPU for each."""

import json
import random
import time
from statistics import median

from benchmarks.panos import PEER_VARIABLES, add_record
from benchmarks.rig import Rig, check, record
from onceward.batches import chunks
from onceward.jobs.flush.settings import FlushSettings

_TURNS, _IN_A_TURN = 7, 20
_MOST_PANOS = 200
_OURS, _PLAIN = "records", "plain"


def measure(backends):
    with Rig(backends) as rig:
        sizes, ids = random.Random(0), range(1, (_TURNS + 1) * _IN_A_TURN + 1)
        for each in ids:
            add_record(rig, each, sizes.randint(1, _MOST_PANOS))
        rig.variables |= PEER_VARIABLES
        # Each is named for the folder of its files.
        instances = {
            _OURS: rig.ours("onceward.handlers:work", "flush"),
            _PLAIN: rig.peer("plain_flush:handler"),
        }
        first = _race(rig, instances, ids, "a record's first")
        # The next race's check passes only if it replaces these files.
        rig.sql("UPDATE panos SET heading = heading + 1")
        time.sleep(FlushSettings().min_interval_seconds)  # Otherwise ours would only be put off.
        return first + _race(rig, instances, ids, "a later one")


def _race(rig, instances, ids, kind):
    turns = [
        {name: _turn(instance, chunk) for name, instance in instances.items()}
        for chunk in chunks(ids, _IN_A_TURN)
    ][1:]  # The first warms up.
    for each in ids:
        check(_file(rig, _OURS, each) == _file(rig, _PLAIN, each), f"record {each}'s files differ")
    (rate, cpu), (plain_rate, plain_cpu) = (
        map(median, zip(*(turn[name] for turn in turns), strict=True)) for name in instances
    )
    return [
        (
            f"Small flushes, {kind}: {rate:.0f} a second",
            f"a plain handler ({plain_rate:.0f})",
            rate / plain_rate,
            "",
        ),
        (
            f"CPU for a small flush, {kind}: {cpu:.1f} ms",
            f"time of a plain handler ({plain_cpu:.1f} ms)",
            cpu / plain_cpu,
            "",
        ),
    ]


def _turn(instance, ids):
    """Flushes a second and milliseconds of CPU for each, with one in an invocation."""
    before = instance.cpu_seconds
    answers = [instance.invoke({"Records": [record({"record_id": each})]}) for each in ids]
    check(all(each.result == {"batchItemFailures": []} for each in answers), "a flush failed")
    seconds = sum(each.seconds for each in answers)
    return len(ids) / seconds, (instance.cpu_seconds - before) / len(ids) * 1000


def _file(rig, folder, record_id):
    key = f"{folder}/{record_id}/geo_coordinates.json"
    return json.load(rig.resources.s3.get_object(Bucket=rig.resources.name, Key=key)["Body"])
