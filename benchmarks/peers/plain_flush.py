"""A handler that only flushes. It keeps no record of its work, so it is the limit."""

import json
import os

import boto3
import pymysql
from flush_by_hand import flush

s3 = boto3.client("s3")
mysql = pymysql.connect(**json.loads(os.environ["MYSQL"]), autocommit=True)


def handler(event, _context):
    for record in event["Records"]:
        flush(mysql, s3, json.loads(record["body"])["record_id"])
    return {"batchItemFailures": []}
