"""The CloudWatch dashboard: the stage's alarms, then a section for each job."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from onceward.telemetry.metrics import Metric
from onceward_infra.catalog import JobSpec
from onceward_infra.monitoring.alarm_rules import Series, age_on, ours, waiting_on

_WIDTH = 24
# What one status widget holds.
_ALARMS_A_WIDGET = 100


@dataclass(frozen=True)
class WatchedJob:
    """The parts of a job that alarms and graphs look at."""

    spec: JobSpec
    queue: sqs.Queue
    dlq: sqs.Queue
    worker: lambda_.Function
    scheduler: lambda_.Function
    evidence_queue: sqs.Queue | None


class Dashboard(Construct):
    def __init__(self, scope: Construct, stage: str, alarm_arns: Sequence[str]) -> None:
        """`alarm_arns` grows as alarms are added. Each section shows those since the last."""
        super().__init__(scope, "Dashboard")
        self._stage = stage
        self._alarm_arns = alarm_arns
        self._shown = 0
        self._board = cloudwatch.Dashboard(
            self, "Board", dashboard_name=f"onceward-{stage}", default_interval=Duration.hours(3)
        )
        self._add_alarms("Schedules and alerts")

    def add_job(self, job: WatchedJob) -> None:
        name, needs = job.spec.name, job.spec.needs

        def line(metric: Metric, statistic: str = "Sum", label: str = "") -> cloudwatch.Metric:
            return _line(ours(self._stage, metric, job=name), statistic, label or metric.value)

        self._add_alarms(name)
        error_rate = cloudwatch.MathExpression(
            expression="100 * FILL(failed, 0) / attempts",
            using_metrics={
                "failed": line(Metric.FAILED_ATTEMPTS),
                "attempts": line(Metric.ATTEMPTS),
            },
            label="% of attempts that failed",
            period=Duration.minutes(1),
        )
        merged = [line(Metric.COALESCED), line(Metric.OVERLAPPED)] if needs.merges_triggers else []
        graphs: dict[str, list[cloudwatch.IMetric]] = {
            "throughput": [line(Metric.ATTEMPTS), line(Metric.DONE)],
            "error rate": [error_rate],
            "retries, and attempts that were throttled": [
                line(Metric.RETRIES),
                line(Metric.THROTTLED),
                line(Metric.DEAD_LETTERS),
            ],
            "suppressed duplicates": [line(Metric.DUPLICATES), *merged],
            "receiver latency, p95": [line(Metric.RECEIVER_SECONDS, "p95")],
            "lateness, p95 and worst": [
                line(Metric.LATENESS_SECONDS, "p95"),
                line(Metric.OLDEST_DUE_SECONDS, "Maximum"),
                _line(age_on(job.queue.queue_name), "Maximum", "Oldest on the queue"),
            ],
            "backlog": [
                _line(waiting_on(job.queue.queue_name), "Maximum", "Queue"),
                _line(waiting_on(job.dlq.queue_name), "Maximum", "DLQ"),
            ],
            "needs a person": [
                line(Metric.UNSETTLED_DEAD, "Maximum"),
                line(Metric.UNSETTLED_UNKNOWN, "Maximum"),
                line(Metric.PAUSED, "Maximum"),
                line(Metric.OPEN_BREAKERS, "Maximum", "Failing receivers"),
            ],
        }
        self._board.add_widgets(
            *(_graph(f"{name}: {title}", lines, _WIDTH // 4) for title, lines in graphs.items())
        )
        widgets: list[cloudwatch.IWidget] = []
        if needs.counts_row_locks:
            waits = _line(ours(self._stage, Metric.ROW_LOCK_WAITS), "Average", "Whole database")
            title = f"Row-lock waits a minute in the database, and {name} jobs that timed out"
            widgets.append(_graph(title, [waits, line(Metric.LOCK_TIMEOUTS)], _WIDTH // 2))
        if needs.evidence:
            said = (Metric.DELIVERED, Metric.UNDELIVERED, Metric.COMPLAINTS)
            lines = [line(metric) for metric in (*said, Metric.REFUSED_CALLBACKS)]
            widgets.append(_graph(f"{name}: what its receivers reported", lines, _WIDTH // 2))
        widgets += [
            cloudwatch.LogQueryWidget(
                title=f"{name}: {query.title}",
                log_group_names=[job.worker.log_group.log_group_name],
                query_lines=list(query.lines),
                width=_WIDTH // 2,
            )
            for query in needs.widgets
        ]
        if widgets:
            self._board.add_widgets(*widgets)

    def _add_alarms(self, title: str) -> None:
        arns = self._alarm_arns[self._shown :][:_ALARMS_A_WIDGET]
        self._shown = len(self._alarm_arns)
        if arns:
            self._board.add_widgets(
                cloudwatch.AlarmStatusWidget(
                    title=f"{title}: alarms",
                    alarms=[
                        cloudwatch.Alarm.from_alarm_arn(self, f"{title} {n}", arn)
                        for n, arn in enumerate(arns)
                    ],
                    sort_by=cloudwatch.AlarmStatusWidgetSortBy.STATE_UPDATED_TIMESTAMP,
                    width=_WIDTH,
                )
            )


def _line(series: Series, statistic: str, label: str) -> cloudwatch.Metric:
    return cloudwatch.Metric(
        namespace=series.namespace,
        metric_name=series.name,
        dimensions_map=series.dimensions,
        statistic=statistic,
        label=label,
        period=Duration.minutes(1),
    )


def _graph(title: str, lines: Sequence[cloudwatch.IMetric], width: int) -> cloudwatch.IWidget:
    return cloudwatch.GraphWidget(
        title=title, left=lines, width=width, left_y_axis=cloudwatch.YAxisProps(min=0)
    )
