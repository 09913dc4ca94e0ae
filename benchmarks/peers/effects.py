"""The sends as a team would write them by hand, with kept-alive connections."""

import json
import os
import threading

import pymysql
import requests
from pymysql.cursors import DictCursor

_own = threading.local()


def _post(path, **content):
    if not hasattr(_own, "http"):
        _own.http = requests.Session()
    _own.http.post(os.environ["RECEIVER_URL"] + path, timeout=10, **content).raise_for_status()


def send_message(message_id):
    if not hasattr(_own, "mysql"):
        _own.mysql = pymysql.connect(**json.loads(os.environ["MYSQL"]), autocommit=True)
    set_status = "UPDATE scheduled_messages SET status = %s WHERE id = %s"
    with _own.mysql.cursor(DictCursor) as cursor:
        cursor.execute(set_status, ["PROCESSING", message_id])
        cursor.execute(
            "SELECT id, channel, recipient, subject, body FROM scheduled_messages WHERE id = %s",
            [message_id],
        )
        _post("/provider", json=cursor.fetchone())
        cursor.execute(set_status, ["COMPLETED", message_id])


def post_case(form):
    _post("/servlet/servlet.WebToCase", data={**form, "orgid": os.environ["ORG_ID"]})
