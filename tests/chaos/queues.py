"""A job's queue and DLQ. The emulator's keep real time, so these stand in for them."""

import itertools
from dataclasses import dataclass, replace

from tests.support.poller import Held


@dataclass
class Disorder:
    """What a standard queue is allowed to do to a message, as probabilities."""

    duplicate: float = 0
    delay: float = 0
    # Lambda is throttled, so the message uses up its receives without running.
    throttle: float = 0
    may_throttle: bool = True

    def end(self):
        self.duplicate = self.delay = self.throttle = 0


class Queues:
    def __init__(self, clock, rng, limits, disorder, on_visible):
        self.held = []
        self.dead_letters = []
        # Any other queue that the functions send to, by its URL.
        self.others = {}
        self._clock = clock
        self._rng = rng
        self._limits = limits
        self._disorder = disorder
        self._on_visible = on_visible
        self._ids = itertools.count(1)

    def put(self, body, delay=0, attributes=None, *, throttled=False):
        rng, disorder, name = self._rng, self._disorder, f"m{next(self._ids)}"
        message = {
            "MessageId": name,
            "ReceiptHandle": name,
            "Body": body,
            "MessageAttributes": attributes or {},
        }
        held = Held("", message, self._clock.now(), 0)
        if (rng.random() < disorder.throttle or throttled) and disorder.may_throttle:
            held.receives = self._limits.max_receives or 0
        copies = [held]
        if rng.random() < disorder.duplicate:
            copies.append(replace(held, message={**message, "ReceiptHandle": name + "-again"}))
        for copy in copies:
            self.held.append(copy)
            late = rng.choice([0.05, 2, 20, 100]) if rng.random() < disorder.delay else 0
            self._hide(copy, delay + late)
        return name

    def take(self, count):
        """A batch for Lambda. A message that has used up its receives moves to the DLQ instead."""
        visible = [held for held in self.held if held.visible_at <= self._clock.now()]
        if self._disorder.delay:
            self._rng.shuffle(visible)
        batch = {}
        for held in visible:
            if self._limits.max_receives and held.receives >= self._limits.max_receives:
                self.delete([held])
                self.dead_letters.append(held)
            elif len(batch) < count and held.message["MessageId"] not in batch:
                held.receives += 1
                self._hide(held, 6 * self._limits.function_timeout_seconds)
                batch[held.message["MessageId"]] = held
        return list(batch.values())

    def delete(self, batch):
        self.held = [held for held in self.held if not any(held is gone for gone in batch)]

    def delete_finished(self, batch, answer):
        """As Lambda does with a function's answer. Returns those that it deleted."""
        if answer is None:
            return []
        failed = {failure["itemIdentifier"] for failure in answer["batchItemFailures"]}
        self.delete(finished := [h for h in batch if h.message["MessageId"] not in failed])
        return finished

    def answer(self, operation, request, *, refuse_one=False):
        """SQS's answer to one of the calls that the functions make."""
        if other := self.others.get(request["QueueUrl"]):
            return other.answer(operation, request, refuse_one=refuse_one)
        entries = request.get("Entries", [])
        failed = [
            {"Id": entry["Id"], "SenderFault": False, "Code": "InternalError"}
            for entry in entries[: int(refuse_one)]
        ]
        entries = entries[len(failed) :]
        match operation:
            case "SendMessageBatch":
                for entry in entries:
                    delay, attributes = entry.get("DelaySeconds", 0), entry.get("MessageAttributes")
                    self.put(entry["MessageBody"], delay, attributes)
            case "DeleteMessageBatch":
                receipts = {entry["ReceiptHandle"] for entry in entries}
                self.dead_letters = [h for h in self.dead_letters if _receipt(h) not in receipts]
            case "ChangeMessageVisibility":
                for held in self.held:
                    if _receipt(held) == request["ReceiptHandle"]:
                        self._hide(held, request["VisibilityTimeout"])
            case "ReceiveMessage":
                return {"Messages": self._receive_dead_letters(request)}
            case "GetQueueAttributes":
                visible = sum(held.visible_at <= self._clock.now() for held in self.held)
                return {"Attributes": {"ApproximateNumberOfMessages": str(visible)}}
            case _:
                raise NotImplementedError(operation)
        return {"Failed": failed}

    def _receive_dead_letters(self, request):
        now = self._clock.now()
        batch = [held for held in self.dead_letters if held.visible_at <= now]
        del batch[request["MaxNumberOfMessages"] :]
        for held in batch:
            held.visible_at = now + request["VisibilityTimeout"]
        return [{**held.message, "Attributes": held.record()["attributes"]} for held in batch]

    def _hide(self, held, seconds):
        held.visible_at = round(self._clock.now() + seconds, 3)
        self._on_visible(seconds + 0.001)


def _receipt(held):
    return held.message["ReceiptHandle"]
