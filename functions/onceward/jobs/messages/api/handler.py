"""The Lambda behind the HTTP API: its routes, and the answer to each kind of failure."""

import json
import re
from http import HTTPStatus
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2
from aws_lambda_powertools.utilities.typing import LambdaContext

from onceward import Metric, SettingsError
from onceward.core.runtime import Runtime, per_instance
from onceward.jobs.messages.api import problems, reading
from onceward.jobs.messages.api.drafts import drafts_of
from onceward.jobs.messages.api.handoff import Handoff
from onceward.jobs.messages.api.models import MAX_RESPONSE_BYTES, NewTime, Receipt, Reservation
from onceward.jobs.messages.api.problems import ProblemError
from onceward.jobs.messages.api.reservations import Reservations, no_such_message
from onceward.jobs.messages.pacer import Pacer
from onceward.jobs.messages.settings import MessageSettings
from onceward.jobs.messages.table import MessageTable
from onceward.jobs.messages.waiting import WaitingRows
from onceward.mysql.database import Database, DatabaseError, LockedError, Row, to_datetime

_JSON = "application/json"
_METHODS = {r"/messages/?": ["POST"], r"/messages/[^/]+": ["GET", "PATCH", "DELETE"]}
# A silent MySQL costs this twice, on the old connection and a new one, within API Gateway's 30 s.
_READ_TIMEOUT = 8
_RETRY = "Repeat the request; a POST is safe to repeat only under the same idempotency key."


class Api:
    """One Lambda instance of the API."""

    def __init__(self, runtime: Runtime) -> None:
        settings = MessageSettings(**runtime.settings["messages"])
        self.database = Database.of(runtime, _READ_TIMEOUT)
        self._runtime = runtime
        self._zone = settings.api.default_time_zone
        self._reservations = Reservations(self.database, settings)
        table = MessageTable(self.database, settings)
        self._waiting = WaitingRows(runtime, table)
        self._handoff = Handoff(runtime, table, Pacer(runtime, settings, self._waiting))

        self._app = app = APIGatewayHttpResolver()
        app.post("/messages")(self._reserve)
        app.post("/messages/")(self._reserve)
        app.get("/messages/<row_id>")(self._get)
        app.patch("/messages/<row_id>")(self._reschedule)
        app.delete("/messages/<row_id>")(self._cancel)
        app.not_found(self._no_route)
        app.exception_handler(Exception)(self._failed)

    def handle(self, event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
        # Powertools keeps the event on its class, where instances in other threads would share it.
        self._app.current_event = APIGatewayProxyEventV2(event)
        with self._runtime.invocation(context, job="message"):
            return self._app.resolve(event, context)

    def _reserve(self) -> Response[str]:
        event = self._app.current_event
        given = reading.document(event)
        drafts = drafts_of(reading.messages(given, self._zone), reading.key(event))
        migrated, now = self._waiting.is_migrated(), to_datetime(self._runtime.clock.now())
        paced = migrated and self._waiting.can_pace()
        rows = self._reservations.reserve(drafts, now, migrated=migrated, paced=paced)
        self._handoff.enqueue(rows, paced=paced)
        if isinstance(given, list):
            self._runtime.log.write("reserved", message_ids=[row["id"] for row in rows])
            receipts = ",".join(Receipt(**row).model_dump_json() for row in rows)
            return Response(HTTPStatus.CREATED.value, _JSON, f"[{receipts}]")
        self._runtime.log.write("reserved", message_id=rows[0]["id"])
        return _shown(vars(drafts[0]) | rows[0], HTTPStatus.CREATED)

    def _get(self, row_id: str) -> Response[str]:
        return _shown(self._reservations.get(_id(row_id)))

    def _reschedule(self, row_id: str) -> Response[str]:
        given = reading.document(self._app.current_event)
        (to,) = reading.checked(NewTime, {"": given}, self._zone).values()
        paced, now = self._waiting.can_pace(), to_datetime(self._runtime.clock.now())
        row = self._reservations.reschedule(_id(row_id), to, now, paced=paced)
        self._handoff.enqueue([row], paced=paced)
        self._runtime.log.write("rescheduled", message_id=row["id"], send_at=row["send_at"])
        return _shown(row)

    def _cancel(self, row_id: str) -> Response[str]:
        row = self._reservations.cancel(_id(row_id))
        self._runtime.log.write("cancel_acknowledged", message_id=row["id"])
        return _shown(row)

    def _no_route(self, _: Exception) -> Response[str]:
        event = self._app.current_event
        for path, methods in _METHODS.items():
            if re.fullmatch(path, event.path) and event.http_method not in methods:
                allowed = {"Allow": ", ".join(methods)}
                detail = f"this path takes only {allowed['Allow']}"
                return _refused(ProblemError(HTTPStatus.METHOD_NOT_ALLOWED, detail, (), allowed))
        detail = "the paths are /messages and /messages/{id}"
        return _refused(ProblemError(HTTPStatus.NOT_FOUND, detail))

    def _failed(self, error: Exception) -> Response[str]:
        if isinstance(error, ProblemError):
            # Not its detail: the name of an unknown field is the caller's text.
            self._runtime.log.write("request_refused", status=error.problem.status)
            if error.problem.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                self._runtime.metrics.add(Metric.FAILED_REQUESTS)
            return _refused(error)
        self._runtime.log.failure("request_failed", error)
        self._runtime.metrics.add(Metric.FAILED_REQUESTS)
        status = HTTPStatus.SERVICE_UNAVAILABLE
        if isinstance(error, LockedError):
            self._runtime.metrics.add(Metric.LOCK_TIMEOUTS)
            detail = f"Another transaction holds a lock that this request needs. {_RETRY}"
            return _refused(ProblemError(status, detail, (), {"Retry-After": "1"}))
        if isinstance(error, DatabaseError | SettingsError):  # Or its secret can't be read.
            detail = f"The database didn't confirm the request. {_RETRY}"
            return _refused(ProblemError(status, detail, (), {"Retry-After": "5"}))
        detail = "The request failed, and the function's log says why."
        return _refused(ProblemError(HTTPStatus.INTERNAL_SERVER_ERROR, detail))


def _id(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text):
        raise no_such_message()
    return int(text)


def _shown(row: Row, status: HTTPStatus = HTTPStatus.OK) -> Response[str]:
    text = Reservation(**row).model_dump_json()
    if len(json.dumps(text)) > MAX_RESPONSE_BYTES:
        shorter = Reservation(**row).model_copy(update={"body": None, "provider_fields": None})
        text = shorter.model_dump_json()
    return Response(status.value, _JSON, text)


def _refused(error: ProblemError) -> Response[str]:
    problem = error.problem
    return Response(problem.status, problems.CONTENT_TYPE, problem.model_dump_json(), error.headers)


@per_instance
def _api() -> Api:
    return Api(Runtime.from_environment())


def handle(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    """Answer one request from API Gateway, in its payload format 2.0."""
    return _api().handle(event, context)
