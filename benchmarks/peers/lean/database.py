"""A MySQL connection, with its password from Secrets Manager."""

import json
import os
import sys

import boto3

# PyMySQL loads this if it is installed, and it is here only for other peers.
sys.modules["cryptography"] = None
import pymysql  # noqa: E402

_stored = boto3.client("secretsmanager").get_secret_value(SecretId=os.environ["DATABASE_SECRET"])
_secret = json.loads(_stored["SecretString"])
mysql = pymysql.connect(
    host=_secret["host"],
    port=_secret["port"],
    user=_secret["username"],
    password=_secret["password"],
    database=_secret["dbname"],
    autocommit=True,
    ssl_disabled=True,
)
