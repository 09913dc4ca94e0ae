"""A usual Powertools handler: its batch processor and stock store, as their docs show them."""

import os

import effects
from aws_lambda_powertools import Logger, Metrics, Tracer
from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)
from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)
from aws_lambda_powertools.utilities.parser import BaseModel
from aws_lambda_powertools.utilities.parser.models import SqsRecordModel
from aws_lambda_powertools.utilities.parser.types import Json


class Job(BaseModel):
    id: int | None = None
    model_id: int | None = None
    case_form: dict | None = None


class Record(SqsRecordModel):
    body: Json[Job]


logger, tracer, metrics = Logger(), Tracer(), Metrics(namespace="usual")
processor = BatchProcessor(EventType.SQS, model=Record)
store = DynamoDBPersistenceLayer(table_name=os.environ["ONCEWARD_LEDGER_TABLE"])
config = IdempotencyConfig()


@idempotent_function(data_keyword_argument="job", config=config, persistence_store=store)
def run(job):
    if job.case_form:
        effects.post_case(job.case_form)
    else:
        effects.send_message(job.id)
    logger.info("sent")
    metrics.add_metric("Sent", "Count", 1)
    return {"sent": True}


@tracer.capture_method
def handle_record(record):
    return run(job=record.body)


@logger.inject_lambda_context
@tracer.capture_lambda_handler
@metrics.log_metrics
def handler(event, context):
    config.register_lambda_context(context)
    return process_partial_response(event, handle_record, processor, context)
