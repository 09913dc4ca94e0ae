"""Messages as a good engineer would send them: a thread for each, and three statements a batch.

`powertools` puts each under the stock idempotency store. `bare` has no protocol, and is the limit:
it only makes two conditional writes for each, 25 to a call. `only_sends` makes not even those.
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
TABLE = os.environ["ONCEWARD_LEDGER_TABLE"]

threads, groups = ThreadPoolExecutor(THREADS), ThreadPoolExecutor(THREADS // 25)
mysql = pymysql.connect(**json.loads(os.environ["MYSQL"]), autocommit=True)
session = requests.Session()
session.trust_env, session.verify = False, AUTHORITY
session.mount("https://", HTTPAdapter(pool_maxsize=THREADS))
pool = urllib3.PoolManager(maxsize=THREADS, ca_certs=AUTHORITY, retries=False)
config = IdempotencyConfig(event_key_jmespath="id")
dynamodb = boto3.client("dynamodb", config=Config(max_pool_connections=THREADS))
store = DynamoDBPersistenceLayer(table_name=TABLE, boto3_client=dynamodb)


@idempotent_function(data_keyword_argument="message", config=config, persistence_store=store)
def _send_once(message):
    session.post(URL, json=message, timeout=10).raise_for_status()


def _run(event, send_all):
    ids = [json.loads(record["body"])["id"] for record in event["Records"]]
    set_status = "UPDATE scheduled_messages SET status = %s WHERE id IN %s"
    with mysql.cursor(DictCursor) as cursor:
        cursor.execute(set_status, ["PROCESSING", ids])
        cursor.execute(
            "SELECT id, channel, recipient, subject, body FROM scheduled_messages WHERE id IN %s",
            [ids],
        )
        send_all(cursor.fetchall())
        cursor.execute(set_status, ["COMPLETED", ids])
    return {"batchItemFailures": []}


def _send_each_once(messages):
    list(threads.map(lambda message: _send_once(message=message), messages))


def _post_each(messages):
    list(threads.map(lambda message: pool.request("POST", URL, json=message, timeout=10), messages))


def _write_each(statement, messages):
    statements = [{"Statement": statement, "Parameters": [{"S": str(m["id"])}]} for m in messages]
    answers = dynamodb.batch_execute_statement(Statements=statements)["Responses"]
    if any("Error" in answer for answer in answers):
        raise RuntimeError(answers)


def _post_between_writes(messages):
    _write_each(f"INSERT INTO \"{TABLE}\" VALUE {{'id': ?, 'revision': 1}}", messages)
    _post_each(messages)
    _write_each(f'UPDATE "{TABLE}" SET revision = 2 WHERE id = ? AND revision = 1', messages)


def powertools(event, context):
    config.register_lambda_context(context)
    return _run(event, _send_each_once)


def powertools_without_rows(event, context):
    config.register_lambda_context(context)
    _send_each_once([json.loads(record["body"]) for record in event["Records"]])
    return {"batchItemFailures": []}


def bare(event, _context):
    def in_groups(messages):
        each_25 = [messages[start : start + 25] for start in range(0, len(messages), 25)]
        list(groups.map(_post_between_writes, each_25))

    return _run(event, in_groups)


def only_sends(event, _context):
    return _run(event, _post_each)
