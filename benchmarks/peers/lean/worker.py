"""A worker on Powertools' batch processor and stock store, with no tracer and no parser."""

import os

import boto3
from aws_lambda_powertools import Logger, Metrics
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

logger, metrics = Logger(), Metrics(namespace="lean")
processor, config = BatchProcessor(EventType.SQS), IdempotencyConfig()
# Left to itself, the store would make a second session and load the endpoints again.
store = DynamoDBPersistenceLayer(
    os.environ["ONCEWARD_LEDGER_TABLE"], boto3_client=boto3.client("dynamodb")
)


def worker(effect):
    @idempotent_function(data_keyword_argument="job", config=config, persistence_store=store)
    def run(job):
        effect(job)
        logger.info("done")
        metrics.add_metric("Done", "Count", 1)

    @logger.inject_lambda_context
    @metrics.log_metrics
    def handler(event, context):
        config.register_lambda_context(context)
        return process_partial_response(
            event, lambda record: run(job=record.json_body), processor, context
        )

    return handler
