"""`backfill` of a CSV file, beside a script that checks nothing and sends on as many threads.

The worker, which reads each line first, runs in this process, so its time and CPU are counted.
"""

import csv
import json
import random
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.rig import check
from onceward.batches import chunks
from onceward_ops.operations import backfill, job_files
from onceward_ops.operations.client import in_parallel
from tests.support.operator import Operator
from tests.support.world import World

_LINES, _TURNS = 10_000, 3


def measure(backends):
    with World(backends) as world, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "records.csv")
        ids = random.Random(0).sample(range(1, 10**9), _LINES)
        rows = (f'{each},"현장 {each % 977}, 3F"\n' for each in ids)
        file.write_text("Record ID,Name\n" + "".join(rows), encoding="utf-8")
        client = Operator(world).client
        turns = [[_timed(way, client, file) for way in (_ours, _script)] for _ in range(_TURNS)]
    (seconds, cpu), (their_seconds, their_cpu) = (
        map(median, zip(*side, strict=True)) for side in zip(*turns, strict=True)
    )
    path, peer = f"`backfill`, {_LINES:,} lines", "time of a script that only sends"
    return [
        (
            f"{path}: {seconds:.1f} s",
            f"{peer} ({their_seconds:.1f} s)",
            seconds / their_seconds,
            "",
        ),
        (f"{path}: {cpu:.1f} s of CPU", f"{peer} ({their_cpu:.1f} s)", cpu / their_cpu, ""),
    ]


def _ours(client, file):
    job = client.job("flush")
    batch = backfill.check(job, job_files.read(file, job.ask("fields")).bodies)
    backfill.send(client, job, batch.lines, lambda _: None)


def _script(client, file):
    sqs, url = client.aws("sqs"), client.stage.job("flush").queue_url
    with file.open(encoding="utf-8") as lines:
        entries = [
            {"Id": str(number), "MessageBody": json.dumps({"record_id": row["Record ID"]})}
            for number, row in enumerate(csv.DictReader(lines))
        ]
    in_parallel(lambda ten: sqs.send_message_batch(QueueUrl=url, Entries=ten), chunks(entries, 10))


def _timed(way, client, file):
    started, cpu = time.perf_counter(), time.process_time()
    way(client, file)
    taken = time.perf_counter() - started, time.process_time() - cpu
    queue = client.job("flush").queue
    check(queue.backlog() == _LINES, "the queue lacks lines")
    client.aws("sqs").purge_queue(QueueUrl=queue.url)
    return taken
