"""2,000 due rows through the dispatcher, the queue and two workers; and cases on two workers."""

import threading
from concurrent.futures import ThreadPoolExecutor

from benchmarks.https import LATENCY, HttpsReceiver
from benchmarks.rig import Rig, check

_WORKERS = 2
_MESSAGES = 2000
_CASES = 300


def measure(backends):
    with Rig(backends) as rig:
        return _messages(rig) + _cases(rig)


def _messages(rig):
    receiver = HttpsReceiver(rig)
    rig.settings["messages"]["max_concurrency"] = _WORKERS
    workers = [rig.ours("onceward.handlers:work", "message") for _ in range(_WORKERS)]
    ids, cpu = rig.add_messages(_MESSAGES, "SCHEDULED"), _cpu_seconds(workers)
    rig.ours("onceward.handlers:tick", "message").invoke({"task": "dispatch"})
    _drain(rig, "message", workers, until=lambda: receiver.count() == _MESSAGES)
    ours = receiver.result(ids, _cpu_seconds(workers) - cpu)
    path = f"{_MESSAGES:,} messages on two cold workers"
    return [
        (f"{path}: {ours.per_second:.0f} a second", "100 a second", ours.per_second / 100, ">= 1"),
        (f"{path}: connections", "one for five", ours.connections * 5, "<= 1"),
        (f"{path}: CPU for each, with queueing the next", "1 ms", ours.cpu_ms, ""),
    ]


def _cases(rig):
    receiver = rig.receivers["case"]
    receiver.tell("set", latency_seconds=LATENCY)
    workers = [rig.ours("onceward.handlers:work", "case") for _ in range(_WORKERS)]
    case = {"case_form": {"subject": "Hello"}, "case_type": "t", "model_type": "M"}
    rig.enqueue("case", [case | {"model_id": n + 1} for n in range(_CASES)])
    cpu = _cpu_seconds(workers)
    _drain(rig, "case", workers, until=lambda: True)
    check(len(receiver.accepted) == _CASES, f"{len(receiver.accepted)} of {_CASES} arrived")
    times = [each["at"] for each in receiver.requests]
    rate, limit = _CASES / (max(times) - min(times) + LATENCY), _WORKERS * 10 / LATENCY
    each = (_cpu_seconds(workers) - cpu) / _CASES * 1000
    path = f"Cases on two cold workers: {rate:.0f} a second, {each:.1f} ms of CPU each"
    return [(path, f"the limit for 20 at once ({limit:.0f})", rate / limit, "")]


def _drain(rig, job, workers, until):
    lock = threading.Lock()

    def is_over():
        with lock:
            return until()

    def work(worker):
        for _ in range(2000):
            if not rig.deliver(job, worker) and is_over():
                return

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, workers))


def _cpu_seconds(workers):
    return sum(worker.cpu_seconds for worker in workers)
