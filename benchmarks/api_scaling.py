"""A POST of 1,000 messages against one of 100 and one of 1, through the handler, on real MySQL."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.rig import check
from onceward_ops.local.backends import Backends
from onceward_ops.local.backends import backends as start_backends
from tests.support.api import Client
from tests.support.world import World

_ROUNDS = 7
_SMALL, _LARGE = 100, 1000
_SIZES = (1, _SMALL, _LARGE)
# Each shape's seconds until it is due, and its body.
_SHAPES = {
    "short texts due tomorrow": (86_400, "Your capture is ready"),
    "4 KB emails due tomorrow": (86_400, "<p>촬영이 끝났습니다.</p>" * 125),
    "short texts due now": (0, "Your capture is ready"),
}


def measure(backends: Backends) -> list[tuple[str, str, float, str]]:
    """Rows of path, baseline, ratio and target. The ratio is of median times, so 10 is linear."""
    results = []
    for shape, (due_in, body) in _SHAPES.items():
        with World(backends) as world:
            client = Client(world)
            _post(world, client, _SMALL, due_in, body)  # Connects.
            rounds = [
                [_post(world, client, size, due_in, body) for size in _SIZES]
                for _ in range(_ROUNDS)
            ]
            (stored,) = world.sql("SELECT COUNT(*) n FROM scheduled_messages WHERE body = %s", body)
            if stored["n"] != _SMALL + _ROUNDS * sum(_SIZES):
                raise RuntimeError(f"{shape}: the table holds {stored['n']} of the messages")
        one, small, large = (statistics.median(times) for times in zip(*rounds, strict=True))
        path = f"API, time for a POST of {_LARGE:,} {shape}: {large * 1000:.0f} ms"
        results.append((path, f"A POST of {_SMALL}", large / small, "<= 10"))
        results.append((path, f"A POST of one ({one * 1000:.1f} ms)", large / one, ""))
    return results


def _post(world: World, client: Client, size: int, due_in: float, body: str) -> float:
    # Otherwise the earlier messages would fill their channel, and no new one would be queued.
    world.sql("UPDATE scheduled_messages SET status = 'COMPLETED' WHERE status <> 'COMPLETED'")
    message = {"body": body, "send_at": client.at(due_in)}
    batch = [message | {"recipient": f"+1555{n:07}"} for n in range(size)]
    request = json.dumps(batch, ensure_ascii=False)
    started = time.perf_counter()
    answer = client.send("POST", "/messages", request)
    seconds = time.perf_counter() - started
    check(answer.status == 201 and len(answer.json) == size, f"the API answered {answer.status}")
    queued = sum(each["status"] == "QUEUED" for each in answer.json)
    check(bool(queued) != bool(due_in), f"{queued} of {size} messages were queued")
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, start_backends(Path(home)) as running:
        for path, baseline, ratio, target in measure(running):
            print(f"{path}: {ratio:.1f}x ({baseline}; {target})")
