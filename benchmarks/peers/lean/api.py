"""Validates a message, stores it and enqueues it. Its callers' input is what needs Pydantic."""

import json
import os
from datetime import UTC

import boto3
from aws_lambda_powertools import Logger
from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from pydantic import AwareDatetime, BaseModel

from lean.database import mysql

app, logger, sqs = APIGatewayHttpResolver(), Logger(), boto3.client("sqs")


class Message(BaseModel):
    recipient: str
    body: str
    send_at: AwareDatetime


@app.post("/messages")
def reserve():
    message = Message.model_validate_json(app.current_event.body)
    with mysql.cursor() as cursor:
        cursor.execute(
            "INSERT INTO scheduled_messages (recipient, body, send_at, status) "
            "VALUES (%s, %s, %s, 'QUEUED')",
            [message.recipient, message.body, message.send_at.astimezone(UTC)],
        )
        row = {"id": cursor.lastrowid}
    sqs.send_message(QueueUrl=os.environ["ONCEWARD_MESSAGE_QUEUE_URL"], MessageBody=json.dumps(row))
    logger.info("reserved")
    return row, 201


handler = logger.inject_lambda_context(app.resolve)
