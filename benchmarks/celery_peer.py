"""Celery on the emulator's SQS, sending the same messages from one process."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from benchmarks.rig import PEERS, check, peer_libraries, python


def on_celery(rig, receiver, threads, size):
    path = os.pathsep.join(map(str, [peer_libraries(), PEERS]))
    variables = rig.variables | {"PYTHONPATH": path, "CELERY_QUEUE": f"{rig.resources.name}-celery"}
    module = [python(), "-B", "-m"]
    command = [*module, "celery", "--quiet", "-A", "celery_app", "worker", "--pool=threads"]
    log = rig.folder / "celery.log"

    def drain(worker):
        ids = rig.add_messages(size)
        # It is stopped while the backlog builds up, so that it never waits for the producer.
        worker.send_signal(signal.SIGSTOP)
        bodies = json.dumps(list(ids))
        subprocess.run([*module, "celery_app"], env=variables, input=bodies, text=True, check=True)
        cpu, deadline = _cpu_seconds(worker), time.monotonic() + 240
        worker.send_signal(signal.SIGCONT)
        while receiver.count() < size and time.monotonic() < deadline:
            check(worker.poll() is None, log.read_text())
            time.sleep(0.5)
        time.sleep(1)  # It acknowledges the last messages after their sends.
        return receiver.result(ids, _cpu_seconds(worker) - cpu)

    with (
        log.open("w") as output,
        subprocess.Popen(
            [*command, f"--concurrency={threads}"], env=variables, stdout=output, stderr=output
        ) as worker,
    ):
        try:
            drain(worker)  # It warms up.
            return drain(worker)
        finally:
            worker.kill()


def _cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
