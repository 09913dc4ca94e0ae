"""Messages as a good engineer would send them: a thread for each, and three statements a batch.

`powertools` puts each under the stock idempotency store. `bare` has no protocol at all, and is the
limit: it only sends.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import boto3
import pymysql
import requests
import urllib3
from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)
from botocore.config import Config
from pymysql.cursors import DictCursor
from requests.adapters import HTTPAdapter

THREADS = 100
URL, AUTHORITY = os.environ["WEBHOOK_URL"], os.environ["WEBHOOK_AUTHORITY"]

threads = ThreadPoolExecutor(THREADS)
mysql = pymysql.connect(**json.loads(os.environ["MYSQL"]), autocommit=True)
session = requests.Session()
session.trust_env, session.verify = False, AUTHORITY
session.mount("https://", HTTPAdapter(pool_maxsize=THREADS))
pool = urllib3.PoolManager(maxsize=THREADS, ca_certs=AUTHORITY, retries=False)
config = IdempotencyConfig(event_key_jmespath="id")
store = DynamoDBPersistenceLayer(
    table_name=os.environ["ONCEWARD_LEDGER_TABLE"],
    boto3_client=boto3.client("dynamodb", config=Config(max_pool_connections=THREADS)),
)


@idempotent_function(data_keyword_argument="message", config=config, persistence_store=store)
def _send_once(message):
    session.post(URL, json=message, timeout=10).raise_for_status()


def _run(event, send):
    ids = [json.loads(record["body"])["id"] for record in event["Records"]]
    set_status = "UPDATE scheduled_messages SET status = %s WHERE id IN %s"
    with mysql.cursor(DictCursor) as cursor:
        cursor.execute(set_status, ["PROCESSING", ids])
        cursor.execute(
            "SELECT id, channel, recipient, subject, body FROM scheduled_messages WHERE id IN %s",
            [ids],
        )
        list(threads.map(send, cursor.fetchall()))
        cursor.execute(set_status, ["COMPLETED", ids])
    return {"batchItemFailures": []}


def powertools(event, context):
    config.register_lambda_context(context)
    return _run(event, lambda message: _send_once(message=message))


def powertools_without_rows(event, context):
    config.register_lambda_context(context)
    notes = [json.loads(record["body"]) for record in event["Records"]]
    list(threads.map(lambda note: _send_once(message=note), notes))
    return {"batchItemFailures": []}


def bare(event, _context):
    return _run(event, lambda message: pool.request("POST", URL, json=message, timeout=10))
