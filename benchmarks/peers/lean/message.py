"""Sends a row of `scheduled_messages`."""

import os

import urllib3

from lean.database import mysql
from lean.worker import worker

_FIELDS = ("id", "channel", "recipient", "subject", "body")
_SET_STATUS = "UPDATE scheduled_messages SET status = %s WHERE id = %s"


@worker
def handler(job):
    with mysql.cursor() as cursor:
        cursor.execute(_SET_STATUS, ["PROCESSING", job["id"]])
        cursor.execute(
            f"SELECT {', '.join(_FIELDS)} FROM scheduled_messages WHERE id = %(id)s", job
        )
        message = dict(zip(_FIELDS, cursor.fetchone(), strict=True))
        urllib3.request("POST", os.environ["RECEIVER_URL"] + "/provider", json=message)
        cursor.execute(_SET_STATUS, ["COMPLETED", job["id"]])
