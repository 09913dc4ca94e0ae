"""The alert functions in a `World`, with real topics on the emulator."""

import json
from contextlib import suppress

from onceward.alerts import handlers
from tests.support.faults import Crash
from tests.support.world import context


class Alerts:
    def __init__(self, world, topics=1):
        self.world = world
        self._sns = world.session.client("sns")
        self._sqs = world.resources.sqs
        world.callback(self._sns.close)
        self.topics, self._queues = zip(*map(self._topic, range(topics)), strict=True)
        secret = f"{world.resources.name}-slack"
        world.resources.put_secret(secret, f"{world.standins.url}/slack/T0/secret-part")
        world.configure("alerts", slack_webhook_secret=secret)
        world.resources.variables["ONCEWARD_NOTICE_TOPICS"] = ",".join(self.topics)

    def notify(self, after=60):
        """Let a minute pass and run the notifier. Returns what the first topic got."""
        self.world.clock.sleep(after)
        self.world.resources.variables["ONCEWARD_JOBS"] = ",".join(self.world.job_classes)
        with suppress(Crash):
            handlers.notify({"task": "notify"}, context(55), self.world.runtime())
        return self.published()

    def published(self, topic=0):
        answer = self._sqs.receive_message(
            QueueUrl=self._queues[topic], MaxNumberOfMessages=10, VisibilityTimeout=3600
        )
        return [json.loads(message["Body"]) for message in answer.get("Messages", [])]

    def post(self, envelope):
        event = {"Records": [{"body": json.dumps(envelope)}]}
        handlers.post(event, context(20), self.world.runtime())

    def slack(self):
        return [post["text"] for post in self.world.standins.slack.accepted]

    def _topic(self, number):
        name = f"{self.world.resources.name}-alerts-{number}"
        topic = self._sns.create_topic(Name=name)["TopicArn"]
        url = self._sqs.create_queue(QueueName=name)["QueueUrl"]
        self.world.callback(self._sqs.delete_queue, QueueUrl=url)
        queue = self._sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
        arn = queue["Attributes"]["QueueArn"]
        sender = {"Service": "sns.amazonaws.com"}
        allowed = {"Effect": "Allow", "Principal": sender, "Action": "sqs:SendMessage"}
        policy = json.dumps({"Statement": [{**allowed, "Resource": arn}]})
        self._sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})
        self._sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)
        return topic, url
