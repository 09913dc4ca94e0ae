"""Writes a record's file."""

import boto3
from flush_by_hand import flush

from lean.database import mysql
from lean.worker import worker

_s3 = boto3.client("s3")


@worker
def handler(job):
    flush(mysql, _s3, job["record_id"])
