"""Celery on SQS, acknowledging late so that it loses nothing. It suppresses no duplicates."""

import json
import os
import sys
import threading
from urllib.parse import urlsplit

import pymysql
import requests
from celery import Celery
from pymysql.cursors import DictCursor

app = Celery(broker=f"sqs://test:test@{urlsplit(os.environ['AWS_ENDPOINT_URL']).netloc}")
app.conf.update(
    task_acks_late=True,
    task_default_queue=os.environ["CELERY_QUEUE"],
    broker_transport_options={"region": "us-east-1", "is_secure": False, "polling_interval": 0.01},
)
own = threading.local()


@app.task(name="send")
def send(message_id):
    """Each thread keeps its two connections."""
    if not hasattr(own, "http"):
        own.mysql = pymysql.connect(**json.loads(os.environ["MYSQL"]), autocommit=True)
        own.http = requests.Session()
        own.http.trust_env, own.http.verify = False, os.environ["WEBHOOK_AUTHORITY"]
    set_status = "UPDATE scheduled_messages SET status = %s WHERE id = %s"
    with own.mysql.cursor(DictCursor) as cursor:
        cursor.execute(set_status, ["PROCESSING", message_id])
        cursor.execute(
            "SELECT id, channel, recipient, subject, body FROM scheduled_messages WHERE id = %s",
            [message_id],
        )
        reply = own.http.post(os.environ["WEBHOOK_URL"], json=cursor.fetchone(), timeout=10)
        reply.raise_for_status()
        cursor.execute(set_status, ["COMPLETED", message_id])


if __name__ == "__main__":
    for each in json.load(sys.stdin):
        send.delay(each)
