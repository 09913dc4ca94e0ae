"""Real bundles, on Lambda's Python, as processes around the shared MySQL and emulator."""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
import zipfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from onceward.queue import Outgoing, Queue
from onceward.settings import Settings
from onceward_infra.bundling import bundle, programs
from onceward_ops.local import environment
from onceward_ops.local.servers import Server, free_ports, listening
from onceward_ops.standins import config
from onceward_ops.standins.remote import RemoteStandIn
from tests.support.resources import Resources

PEERS = Path(__file__).with_name("peers")
JOB_CLASSES = {
    "flush": "onceward.jobs.flush.job:FlushJob",
    "message": "onceward.jobs.messages.job:MessageJob",
    "case": "onceward.jobs.cases.job:CaseJob",
}
_OWN_JOBS = {"note": "own_job:NoteJob"}


class Answer(NamedTuple):
    result: object
    seconds: float
    megabytes: float
    cpu_seconds: float = 0


@cache
def python():
    return programs.install("python") / "python"


@cache
def peer_libraries():
    lock = PEERS / "libraries.lock"

    def build(folder):
        install = [find_uv_bin(), "pip", "install", "--python", python(), "--target", folder]
        install += ["--link-mode", "copy", "--compile-bytecode"]
        programs.run("install the peers", *install, "--require-hashes", "-r", lock)

    return programs.cached("peers", lock.read_bytes(), build)


class Instance:
    """A process that answers events. `started` is its import and init."""

    def __init__(self, command, variables):
        self._process = subprocess.Popen(
            command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.started = self._read()

    def invoke(self, event):
        print(json.dumps(event), file=self._process.stdin, flush=True)
        return self._read()

    def close(self):
        self._process.stdin.close()
        self._process.stdout.close()
        self._process.wait()

    def _read(self):
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"{self._process.args} ended")
        answer = Answer(*json.loads(line))
        self.cpu_seconds = answer.cpu_seconds
        return answer


class Rig(ExitStack):
    def __init__(self, backends):
        super().__init__()
        self.backends = backends
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.resources = Resources(backends)
        self.callback(self.resources.close)
        url = self._start_standins()
        self.receivers = {
            "message": RemoteStandIn(url, "provider"),
            "case": RemoteStandIn(url, "salesforce"),
        }
        self.resources.add_queues(*_OWN_JOBS)
        self.code = self._unpack_bundle(url)
        # Each instance gets these as they are when it starts.
        self.settings = json.loads((self.code / bundle.SETTINGS_FILE).read_text())
        self._last_id = 0
        self.login = {
            "host": "127.0.0.1",
            "port": backends.mysql_port,
            "user": backends.mysql_user,
            "password": backends.mysql_password,
            "database": self.resources.name,
        }
        self.variables = {
            **environment.isolated(),
            **backends.environment,
            **self.resources.variables,
            "AWS_LAMBDA_FUNCTION_NAME": "bench",
            "LAMBDA_TASK_ROOT": str(self.code),
            "ONCEWARD_SETTINGS": bundle.SETTINGS_FILE,
            "MYSQL": json.dumps(self.login),
            "RECEIVER_URL": url,
            "ORG_ID": config.ORG_ID,
            # There is no X-Ray daemon: the usual handler loads the tracer, and records nothing.
            "POWERTOOLS_TRACE_DISABLED": "true",
        }

    def ours(self, handler, job=None, **variables):
        if job:
            variables["ONCEWARD_JOB"] = (JOB_CLASSES | _OWN_JOBS)[job]
        (self.code / bundle.SETTINGS_FILE).write_text(json.dumps(self.settings))
        return self._python(handler, self.code, variables)

    def peer(self, handler):
        return self._python(handler, peer_libraries(), {})

    def start(self, command, **variables):
        instance = Instance(command, self.variables | variables)
        self.callback(instance.close)
        return instance

    def queue_url(self, job):
        return self.resources.variables[f"ONCEWARD_{job.upper()}_QUEUE_URL"]

    def enqueue(self, job, bodies):
        queue = Queue(self.resources.sqs, self.queue_url(job))
        queue.send(*(Outgoing(json.dumps(body)) for body in bodies))

    def deliver(self, job, instance):
        """What Lambda's event source does with one batch. None if the queue is empty."""
        sqs, url = self.resources.sqs, self.queue_url(job)
        messages = sqs.receive_message(
            QueueUrl=url,
            MaxNumberOfMessages=10,
            VisibilityTimeout=900,
            MessageSystemAttributeNames=["All"],
            MessageAttributeNames=["All"],
        ).get("Messages")
        if not messages:
            return None
        answer = instance.invoke({"Records": [_record(message) for message in messages]})
        check(answer.result == {"batchItemFailures": []}, f"a batch failed: {answer.result}")
        receipts = [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in messages]
        sqs.delete_message_batch(QueueUrl=url, Entries=receipts)
        return answer

    def add_messages(self, size, status="QUEUED"):
        """Rows that are due. Returns their ids."""
        after, self._last_id = self._last_id, self._last_id + size
        self.sql(f"SET cte_max_recursion_depth = {size}")
        self.sql(
            "INSERT INTO scheduled_messages (id, recipient, body, send_at, status) "
            f"SELECT {after} + i, i, REPEAT('Hello ', 1 + i MOD 50), UTC_TIMESTAMP(), '{status}' "
            f"FROM {numbers(size)}"
        )
        return range(after + 1, after + size + 1)

    def sql(self, statement, *parameters):
        with self.resources.mysql.cursor() as cursor:
            cursor.execute(statement, parameters or None)
            return cursor.fetchall()

    def _python(self, handler, code, variables):
        command = [python(), "-I", "-S", "-B", PEERS / "lambda_instance.py", handler]
        return self.start(command, CODE=os.pathsep.join(map(str, [code, PEERS])), **variables)

    def _start_standins(self):
        (port,) = free_ports(1)
        server = Server(self.folder, "standins")
        command = [sys.executable, "-m", "onceward_ops.standins", f"--port={port}"]
        server.start(command, port, environment.isolated())
        self.callback(server.stop)
        server.wait_until(lambda: listening(port))
        return f"http://127.0.0.1:{port}"

    def _unpack_bundle(self, url):
        settings = {
            "stage": "local",
            "start_paused": False,
            "database": {"secret": self.resources.name, "tls": False},
            "messages": {"channels": {"default": config.channel(url)}},
            "cases": config.cases(url),
        }
        archive = self.folder / "bundle.zip"
        bundle.build(archive, Settings.model_validate(settings), self.folder, machine=None)
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(self.folder / "code")
        return self.folder / "code"


def check(condition, problem):
    """A time counts only if the output was right."""
    if not condition:
        raise RuntimeError(problem)


def numbers(count):
    """SQL for a table `n` whose column `i` runs from 1 to `count`."""
    return (
        f"(WITH RECURSIVE r (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < {count}) "
        "SELECT i FROM r) n"
    )


def record(body):
    """A record of Lambda's event, for a message that never was on a queue."""
    name, now = str(uuid.uuid4()), str(int(time.time() * 1000))
    message = {"MessageId": name, "ReceiptHandle": name, "Body": json.dumps(body), "MD5OfBody": ""}
    return _record(message | {"Attributes": {"SentTimestamp": now, "ApproximateReceiveCount": "1"}})


def _record(message):
    return {
        "messageId": message["MessageId"],
        "receiptHandle": message["ReceiptHandle"],
        "body": message["Body"],
        "attributes": message["Attributes"],
        "messageAttributes": {
            name: {"stringValue": value["StringValue"]}
            for name, value in message.get("MessageAttributes", {}).items()
        },
        "md5OfBody": message["MD5OfBody"],
        "eventSource": "aws:sqs",
        "eventSourceARN": "arn:aws:sqs:us-east-1:000000000000:bench",
        "awsRegion": "us-east-1",
    }
