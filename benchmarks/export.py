"""The export to a file, beside ActiveRecord, SQLAlchemy and MySQL's own client."""

import json
import subprocess
import time

from benchmarks.panos import BARE_COLUMNS, add_record
from benchmarks.rig import PEERS, Rig, check

INPUTS = [
    (1000, "usual"),
    (100_000, "usual"),
    (100_000, "sparse"),
    (100_000, "long names"),
    (1_000_000, "usual"),
]
_CLIENT = "mysql --quick"
_TURNS = {1000: 15, 100_000: 9, 1_000_000: 3}
_SECONDS_FOR_A_PEER = 2


def measure(backends):
    rows = []
    with Rig(backends) as rig:
        exporters = {
            "onceward": rig.ours("flush_halves:export_alone"),
            "ActiveRecord": rig.start(["ruby", PEERS / "active_record_export.rb"]),
            "SQLAlchemy, models": rig.peer("sqlalchemy_export:models"),
            "SQLAlchemy, columns": rig.peer("sqlalchemy_export:columns"),
        }
        for record, (count, shape) in enumerate(INPUTS, 1):
            add_record(rig, record, count, shape)
            seconds = _race(rig, exporters, record, count)
            ours = seconds.pop("onceward")
            path = f"Export, {count:,} panos ({shape}): {count / ours:,.0f} rows/s"
            rows += [
                (path, name, theirs / ours, ">= 0.8" if name == _CLIENT else "")
                for name, theirs in seconds.items()
            ]
    return rows


def _race(rig, exporters, record, count):
    """The best time of each, over turns. A peer that is slow runs once."""
    times = {name: [] for name in exporters}
    for _ in range(_TURNS[count]):
        for name, exporter in exporters.items():
            if name == "onceward" or sum(times[name]) < _SECONDS_FOR_A_PEER:
                (rig.folder / name).unlink(missing_ok=True)  # Emptying it isn't the export's work.
                event = {"record_id": record, "to": str(rig.folder / name)}
                times[name].append(exporter.invoke(event).seconds)
        if count >= 100_000:  # Below that, the client's start-up would flatter us.
            times.setdefault(_CLIENT, []).append(_client(rig, record, count))

    expected = json.loads((rig.folder / "onceward").read_bytes())
    check(len(expected["features"]) == count, "onceward's export lacks panos")
    for name in exporters.keys() - {"onceward"}:
        check(json.loads((rig.folder / name).read_bytes()) == expected, f"{name} differs")
    return {name: min(seconds) for name, seconds in times.items()}


def _client(rig, record, count):
    """The same join's bare columns, with no JSON: the most that the server can deliver."""
    query = BARE_COLUMNS.replace(":id", str(record))
    options = [f"--{name}={value}" for name, value in rig.login.items() if name != "password"]
    command = [rig.backends.tools.bin / "mysql", "--no-defaults", *options, "--ssl-mode=DISABLED"]
    command += ["--default-character-set=utf8mb4", "--quick", "-BNe", query]
    output = rig.folder / "client"
    output.unlink(missing_ok=True)
    with output.open("wb") as file:
        started = time.perf_counter()
        subprocess.run(command, env={"MYSQL_PWD": rig.login["password"]}, stdout=file, check=True)
        seconds = time.perf_counter() - started
    check(output.read_bytes().count(b"\n") == count, "mysql's output lacks panos")
    return seconds
