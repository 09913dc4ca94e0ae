"""Lambda's SQS event source, on controlled time.

Messages really pass through the emulator's queues. Their delays, visibility timeouts and sending
times follow the test's clock instead of the emulator's.
"""

import json
from dataclasses import dataclass

from onceward.batches import chunks

TIMES = "test-times"
_FOREVER = 43_200


@dataclass
class Held:
    job: str
    message: dict
    sent_at: float
    visible_at: float
    receives: int = 0

    @property
    def body(self):
        return self.message["Body"]

    def record(self):
        """As in Lambda's event."""
        attributes = self.message["MessageAttributes"]
        return {
            "messageId": self.message["MessageId"],
            "receiptHandle": self.message["ReceiptHandle"],
            "body": self.body,
            "attributes": {
                "SentTimestamp": str(round(self.sent_at * 1000)),
                "ApproximateReceiveCount": str(self.receives),
            },
            "messageAttributes": {
                name: {"stringValue": value["StringValue"], "dataType": "String"}
                for name, value in attributes.items()
                if name != TIMES
            },
        }


class Poller:
    def __init__(self, sqs, clock, variables):
        self.held = []
        self._sqs = sqs
        self._clock = clock
        self._variables = variables
        self._unread = set()
        self._hidden_dead_letters = {}

    def url(self, job, kind="QUEUE"):
        return self._variables[f"ONCEWARD_{job.upper()}_{kind}_URL"]

    def watch(self, events):
        """Put a session's SQS calls on the test's clock."""
        events.register("provide-client-params.sqs.SendMessageBatch", self._on_send)
        events.register("provide-client-params.sqs.ChangeMessageVisibility", self._on_show)
        events.register("provide-client-params.sqs.ReceiveMessage", self._on_receive)
        events.register("after-call.sqs.ReceiveMessage", self._after_receive)

    def send(self, job, body, kind="QUEUE", sent_at=None, attributes=None):
        url, sent_at = self.url(job, kind), sent_at or self._clock.now()
        self._unread.add(url)
        self._sqs.send_message(
            QueueUrl=url,
            MessageBody=body if isinstance(body, str) else json.dumps(body),
            MessageAttributes={**(attributes or {}), **_times(sent_at, sent_at)},
        )

    def collect(self, job):
        """Everything on the job's queue, visible or not."""
        url = self.url(job)
        if url in self._unread:
            self._unread.discard(url)
            while messages := self._sqs.receive_message(
                QueueUrl=url,
                MaxNumberOfMessages=10,
                VisibilityTimeout=_FOREVER,
                MessageAttributeNames=["All"],
            ).get("Messages"):
                self.held += [Held(job, message, *_read_times(message)) for message in messages]
                if len(messages) < 10:
                    break
        return [held for held in self.held if held.job == job]

    def receive(self, job, limits):
        """The next batch. A message that has used up its receives moves to the DLQ instead."""
        now, batch = self._clock.now(), []
        for held in self.collect(job):
            if held.visible_at > now or len(batch) == limits.messages_at_once:
                continue
            if held.receives >= limits.max_receives:
                attributes = held.message["MessageAttributes"]
                self.send(job, held.body, "DLQ", held.sent_at, attributes)
                self.delete([held])
                continue
            held.receives += 1
            held.visible_at = now + 6 * limits.function_timeout_seconds
            batch.append(held)
        return batch

    def delete(self, batch):
        gone = {id(held) for held in batch}
        self.held = [held for held in self.held if id(held) not in gone]
        for ten in chunks(batch, 10):
            self._sqs.delete_message_batch(
                QueueUrl=self.url(batch[0].job),
                Entries=[
                    {"Id": str(n), "ReceiptHandle": held.message["ReceiptHandle"]}
                    for n, held in enumerate(ten)
                ],
            )

    def dead_letters(self, job):
        counts = self._sqs.get_queue_attributes(
            QueueUrl=self.url(job, "DLQ"), AttributeNames=["All"]
        )["Attributes"]
        return sum(int(counts[f"ApproximateNumberOfMessages{s}"]) for s in ("", "NotVisible"))

    def _on_send(self, params, **_):
        now = self._clock.now()
        self._unread.add(params["QueueUrl"])
        for entry in params["Entries"]:
            times = _times(now, now + entry.pop("DelaySeconds", 0))
            entry["MessageAttributes"] = {**entry.get("MessageAttributes", {}), **times}

    def _on_show(self, params, **_):
        for held in self.held:
            if held.message["ReceiptHandle"] == params["ReceiptHandle"]:
                held.visible_at = self._clock.now() + params["VisibilityTimeout"]
        params["VisibilityTimeout"] = _FOREVER

    def _on_receive(self, params, context, **_):
        url = params["QueueUrl"]
        for receipt, (home, until) in list(self._hidden_dead_letters.items()):
            if home == url and until <= self._clock.now():
                del self._hidden_dead_letters[receipt]
                self._sqs.change_message_visibility_batch(
                    QueueUrl=url,
                    Entries=[{"Id": "0", "ReceiptHandle": receipt, "VisibilityTimeout": 0}],
                )
        context["hidden"] = (url, self._clock.now() + params["VisibilityTimeout"])
        params["WaitTimeSeconds"] = 0
        params["MessageAttributeNames"] = [*params["MessageAttributeNames"], TIMES]

    def _after_receive(self, parsed, context, **_):
        for message in parsed.get("Messages", []):
            self._hidden_dead_letters[message["ReceiptHandle"]] = context["hidden"]
            message["Attributes"]["SentTimestamp"] = str(round(_read_times(message)[0] * 1000))


def _times(sent_at, visible_at):
    return {TIMES: {"DataType": "String", "StringValue": json.dumps([sent_at, visible_at])}}


def _read_times(message):
    return json.loads(message["MessageAttributes"][TIMES]["StringValue"])
