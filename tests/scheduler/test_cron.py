"""A cron's ticks: each runs once, on time, by its zone's clocks."""

import subprocess
import sys
from datetime import UTC, datetime
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onceward import Job, Payload, State, Succeeded, Tick
from onceward.core import options
from onceward.errors import EnqueueError, SettingsError
from onceward.scheduler.cron import scheduled_times

HOUR, DAY = 3600, 86_400


class Report(Job[Tick]):
    name = "report"
    cron = "0 * * * *"
    time_zone = "Asia/Seoul"

    def perform(self, attempt):
        self.runs.append((attempt.payload.scheduled_at, attempt.clock.now()))
        return Succeeded()


@pytest.fixture
def runs(world):
    """An hourly job, deployed ten minutes before its first tick."""
    world.clock.jump_to((world.clock.now() // HOUR + 2) * HOUR - 600)
    world.add_job(job := type("Report", (Report,), {"runs": []}))
    return job.runs


def at(text):
    return datetime.fromisoformat(text).timestamp()


def times(expression, zone, start, days):
    found = scheduled_times(expression, zone, at(start), at(start) + days * DAY)
    return [f"{tick:%d %H:%M%z}" for tick in found]


def test_a_tick_runs_once_and_on_time_and_none_from_before_the_deploy(world, runs):
    due = (world.clock.now() // HOUR + 1) * HOUR
    world.run("report", 900)

    ((scheduled_at, ran_at),) = runs
    assert scheduled_at.timestamp() == due <= ran_at
    assert scheduled_at.utcoffset().total_seconds() == 9 * HOUR
    assert world.entry("report").key == f"{scheduled_at.astimezone(UTC):%Y-%m-%dT%H}:00:00Z"


def test_two_sweeps_that_read_the_same_cursor_run_a_tick_once(world, runs, monkeypatch):
    world.tick("report", "sweep")
    world.clock.sleep(570)
    values = world.job("report").runtime.values
    cursor, read = values.read("cron#report"), values.read
    with monkeypatch.context() as patch:
        patch.setattr(values, "read", lambda name: cursor if "cron" in name else read(name))
        world.tick("report", "sweep")
        world.tick("report", "sweep")
    world.run("report", 120)

    assert len(runs) == 1
    assert "duplicate" in [event.kind for event in world.entry("report").history]


def test_a_tick_that_the_queue_refused_is_sent_by_the_next_sweep(world, runs, monkeypatch):
    world.clock.sleep(570)
    with monkeypatch.context() as patch:
        patch.setattr(world.job("report").queue, "try_send", lambda _: {0: "down"})
        with pytest.raises(EnqueueError):
            world.tick("report", "sweep")
    world.clock.sleep(60)
    world.run("report", 61)

    assert len(runs) == 1


@pytest.mark.parametrize(("hours", "made_up", "skipped"), [(3, 3, 0), (100, 72, 1)])
def test_missed_ticks_are_made_up_for_three_days(world, runs, hours, made_up, skipped):
    world.tick("report", "sweep")
    world.clock.sleep(hours * HOUR)
    world.run("report", 0)

    assert len({scheduled_at for scheduled_at, _ in runs}) == len(runs) == made_up
    assert [line["count"] for line in world.events("ticks_made_up")] == [made_up]
    assert len(world.events("ticks_skipped")) == skipped


def test_a_changed_schedule_runs_none_of_its_past_ticks(world, runs):
    world.tick("report", "sweep")
    world.clock.sleep(3 * HOUR)
    world.configure("jobs.report", cron="30 * * * *")
    world.run("report", 0)

    assert world.entries("report") == []


def pause(world, *, paused):
    note = {"paused": paused, "by": "test", "at": world.clock.now()}
    world.job("report").runtime.values.write("pause#report", note)


def test_a_pause_keeps_ticks_waiting(world, runs):
    world.tick("report", "sweep")
    pause(world, paused=True)
    world.run("report", 900)
    assert (world.states("report"), runs) == ([State.WAITING], [])

    pause(world, paused=False)
    world.run("report", 120)
    assert len(runs) == 1


def test_a_stage_that_starts_paused_has_no_ticks_until_it_is_resumed(world, runs):
    world.settings["start_paused"] = True
    world.run("report", 900)
    pause(world, paused=False)
    world.run("report", 120)
    assert world.entries("report") == []

    world.run("report", HOUR + 600, every=600)
    assert len(runs) == 1


def test_weekdays_are_the_zones_own():
    assert times("0 8 * * MON-FRI", "Asia/Seoul", "2027-01-07T12:00Z", 4) == [
        "08 08:00+0900",
        "11 08:00+0900",
    ]


def test_a_time_that_daylight_saving_skips_runs_when_the_gap_ends():
    assert times("30 2 * * *", "America/New_York", "2027-03-13T00:00Z", 3) == [
        "13 02:30-0500",
        "14 03:00-0400",
        "15 02:30-0400",
    ]


def test_a_time_that_daylight_saving_repeats_runs_once():
    assert times("30 1 * * *", "America/New_York", "2027-11-06T00:00Z", 3) == [
        "06 01:30-0400",
        "07 01:30-0400",
        "08 01:30-0500",
    ]


@pytest.mark.parametrize("start", ["2027-03-14T00:00Z", "2027-11-07T00:00Z"])
def test_an_hourly_cron_stays_hourly_through_daylight_saving(start):
    ticks = list(scheduled_times("15 * * * *", "America/New_York", at(start), at(start) + DAY))

    assert [b.timestamp() - a.timestamp() for a, b in pairwise(ticks)] == [HOUR] * 23


@given(
    expression=st.sampled_from(["30 1 * * *", "0,30 2 * * *", "0 1-3 * * *", "*/20 * * * *"]),
    start=st.sampled_from(["2027-03-14T05:00Z", "2027-11-07T04:00Z"]),
    gaps=st.lists(st.integers(1, 2400), min_size=12, max_size=30),
)
def test_the_ticks_do_not_depend_on_when_the_sweeps_run(expression, start, gaps):
    def between(after, until):
        found = scheduled_times(expression, "America/New_York", after, until)
        return [tick.timestamp() for tick in found]

    sweeps = list(accumulate(gaps, initial=at(start)))
    pieces = [tick for window in pairwise(sweeps) for tick in between(*window)]

    assert pieces == between(sweeps[0], sweeps[-1])


class Regional(Tick):
    region: str


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ({"cron": "0 25 * * *"}, "Changed.cron: '0 25 .*' has a bad hour field"),
        ({"cron": "0 9 ? * MON-FRI *"}, "must have five fields"),
        ({"cron": "0 0 */20 * 1L"}, "matches no date"),
        ({"time_zone": None}, "need a time_zone"),
        ({"payload": Payload}, "takes a Tick"),
        ({"payload": Regional}, "Regional.region needs a default"),
        ({"recurring": True}, "can't be recurring"),
        ({"key_fields": ("source",)}, "needs scheduled_at"),
    ],
)
def test_a_cron_that_could_not_work_is_refused(members, problem):
    with pytest.raises(SettingsError, match=problem):
        options.resolve(type("Changed", (Report,), members), {})


def test_a_stage_can_switch_a_cron_off():
    assert not options.resolve(Report, {"cron": ""})["cron"]


def test_a_function_with_no_cron_does_not_import_the_library():
    program = "import onceward.handlers, sys; print('cronsim' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
