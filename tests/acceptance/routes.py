"""The ways from an application to a receiver: a channel, the case job, or a team's own job.

Each route has a receiver to itself, which neither deduplicates nor can be looked up.
"""

import itertools
import json
import shutil
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from onceward.mysql.database import to_datetime
from onceward.settings import merge
from onceward_ops.demo.application import Application, wait_for
from onceward_ops.local.stack import Options, running
from onceward_ops.standins import config
from onceward_ops.standins.server import StandIns
from tests.support.deployed import Deployed

_IDS = itertools.count(1)


class Route:
    def __init__(self, name, **settings):
        self.name = name
        self.settings = settings
        self.server = StandIns()
        self.receiver = self.server.salesforce if self.job == "case" else self.server.provider
        # When each job was triggered, and each (id, time) that took effect at the receiver.
        self.triggered = {}
        self.effects = []
        act = self.receiver.act

        def record(request):
            answer = act(request)
            self.effects.append((int(self.receiver.accepted[-1]["id"]), request.at))
            return answer

        self.receiver.act = record

    def attach(self, stack):
        self.app = Application(stack)
        self.deployed = Deployed(stack)

    def put(self, count=1, recipient="someone", **fields):
        """Trigger so many new jobs at once, and return their ids."""
        return self.put_for([recipient] * count, **fields)

    def put_for(self, recipients, **fields):
        jobs = {next(_IDS): recipient for recipient in recipients}
        self.triggered |= dict.fromkeys(jobs, time.time())
        self.app.enqueue(self.job, *(body | fields for body in self.triggers(jobs)))
        return list(jobs)

    def arrivals(self, ids=None):
        """When each of these jobs took effect, if it has."""
        return {n: at for n, at in list(self.effects) if ids is None or n in ids}

    def duplicates(self):
        return [n for n, times in Counter(n for n, _ in list(self.effects)).items() if times > 1]

    def command(self, *arguments):
        done = self.deployed.onceward(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def listed(self, ids):
        """What `onceward jobs list` says of these jobs."""
        jobs = json.loads(self.command("jobs", "list", "--job", self.job, "--json"))
        return {n: job for job in jobs if (n := self.id_in(job["payload"])) in ids}

    def states(self, ids):
        listed = self.listed(ids)
        return Counter(listed[n]["state"] if n in listed else "missing" for n in ids)

    def settled(self, ids, *, but=0, seconds=240):
        """The states once no job is under way. The CLI is slow, so the receiver is asked first."""
        deadline = time.monotonic() + seconds
        wait_for(lambda: len(self.arrivals(ids)) >= len(ids) - but, seconds)
        while True:
            time.sleep(5)
            states = self.states(ids)
            if not states.keys() & {"waiting", "running", "missing"} or time.monotonic() > deadline:
                return states

    def id_in(self, payload):
        return payload["id"]


class Channel(Route):
    job = "message"

    def tables(self):
        channel = config.channel(self.server.url) | self.settings
        return {"messages": {"channels": {self.name: channel}}}

    def status(self):
        """What `onceward status` says of it."""
        jobs = {job["job"]: job for job in json.loads(self.command("status", "--json"))}
        return {each["name"]: each for each in jobs[self.job]["receivers"]}[self.name]

    def triggers(self, jobs):
        now = to_datetime(time.time())
        with self.app.stack.connect() as connection, connection.cursor() as cursor:
            cursor.executemany(
                "INSERT INTO scheduled_messages (id, channel, recipient, body, send_at) "
                "VALUES (%s, %s, %s, %s, %s)",
                [(n, self.name, recipient, "Hello", now) for n, recipient in jobs.items()],
            )
        return [{"id": n} for n in jobs]


class Cases(Route):
    job = "case"

    def tables(self):
        return {"cases": config.cases(self.server.url) | {"confirmation": "off"}}

    def triggers(self, jobs):
        model = {"case_type": "t", "model_type": "M"}
        return [
            {"case_form": {"id": n, "recipient": recipient}, "model_id": n, **model}
            for n, recipient in jobs.items()
        ]

    def id_in(self, payload):
        return payload["model_id"]


class TeamJob(Route):
    @property
    def job(self):
        return self.name

    def tables(self):
        handler = f"team_jobs:{self.name.title()}"
        environment = {"ORDERS_URL": f"{self.server.url}/provider"}
        table = {"handler": handler, "environment": environment, **self.settings}
        return {"jobs": {self.name: table}}

    def triggers(self, jobs):
        return [{"id": n, "recipient": recipient} for n, recipient in jobs.items()]


@contextmanager
def deployed_with(routes, folder):
    """One stack that has all of these routes, and otherwise the default settings."""
    shutil.copy(Path(__file__).with_name("team_jobs.py"), folder)
    (folder / "onceward.toml").touch()
    with ExitStack() as held:
        overlay = {}
        for route in routes:
            route.server.start()
            held.callback(route.server.stop)
            overlay = merge(overlay, route.tables())
        options = Options(config=folder / "onceward.toml", overlay=overlay)
        stack = held.enter_context(running(folder / "home", options))
        for route in routes:
            route.attach(stack)
        yield stack
