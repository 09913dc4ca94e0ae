"""Celery on SQS, acknowledging late so that it loses nothing. It suppresses no duplicates."""

import json
import os
import sys
from urllib.parse import urlsplit

import effects
from celery import Celery

app = Celery(broker=f"sqs://test:test@{urlsplit(os.environ['AWS_ENDPOINT_URL']).netloc}")
app.conf.update(
    task_acks_late=True,
    task_default_queue=os.environ["CELERY_QUEUE"],
    broker_transport_options={"region": "us-east-1", "is_secure": False, "polling_interval": 0.01},
)


@app.task(name="run")
def run(job):
    if "case_form" in job:
        effects.post_case(job["case_form"])
    else:
        effects.send_message(job["id"])


if __name__ == "__main__":
    for body in json.load(sys.stdin):
        run.delay(body)
