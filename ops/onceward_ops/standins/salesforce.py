"""Web-to-Case, which answers 200 whatever it does, and the REST calls that look cases up."""

import re
import secrets
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from onceward_ops.standins import config
from onceward_ops.standins.receiver import Answer, Receiver, Request, as_json

_QUERY = re.compile(r"SELECT CaseNumber, (\w+) FROM Case WHERE \1 IN \(('\w+'(?:,'\w+')*)\)")
_PENDING_LIMIT = 50_000


class WebToCase(Receiver):
    """`accepted` holds the cases that exist. Past `daily_limit`, posts wait in `pending`."""

    def __init__(self) -> None:
        super().__init__()
        self.daily_limit = 5000
        self.reference_is_unique = False
        self.required_fields: list[str] = []
        self.pending: list[dict[str, str]] = []
        self._today = 0

    def next_day(self) -> None:
        """Reset the limit, and let in the pending posts that it allows."""
        with self._lock:
            self._today, pending, self.pending = 0, self.pending, []
            for form in pending:
                self._capture(form)

    def act(self, request: Request) -> Answer:
        form = dict(parse_qsl(request.body, keep_blank_values=True))
        if "orgid" not in form:
            failure = "true Exception:common.exception.SalesforceGenericException"
            return Answer(headers={"Is-Processed": failure})
        if form["orgid"] == config.ORG_ID:
            self._capture(form)
        return Answer(headers={"Is-Processed": "true"})

    def _capture(self, form: dict[str, str]) -> None:
        if self._today >= self.daily_limit:
            if len(self.pending) < _PENDING_LIMIT:
                self.pending.append(form)
            return
        self._today += 1
        reference = form.get(config.REFERENCE_FIELD_ID)
        taken = (case.get(config.REFERENCE_FIELD_ID) for case in self.accepted)
        if self.reference_is_unique and reference and reference in taken:
            return
        if all(form.get(name) for name in self.required_fields):
            self.accepted.append({**form, "CaseNumber": f"{1001 + len(self.accepted):08}"})


class RestApi(Receiver):
    def __init__(self, cases: WebToCase) -> None:
        super().__init__()
        self.page_size = 2000
        self._cases = cases
        self._tokens: set[str] = set()
        self._cursors: dict[str, list[dict[str, Any]]] = {}

    def expire_tokens(self) -> None:
        self._tokens.clear()

    def act(self, request: Request) -> Answer:
        address = urlsplit(request.path)
        if address.path == "/services/oauth2/token":
            return self._log_in(dict(parse_qsl(request.body)))
        if request.headers.get("authorization", "").removeprefix("Bearer ") not in self._tokens:
            return _error(401, "INVALID_SESSION_ID")
        if address.path.endswith("/sobjects/Case/describe"):
            field = {
                "name": config.REFERENCE_FIELD_NAME,
                "type": "string",
                "length": 64,
                "filterable": True,
                "externalId": True,
                "unique": self._cases.reference_is_unique,
            }
            return as_json({"name": "Case", "fields": [field]})
        if address.path in self._cursors:
            return self._page(self._cursors.pop(address.path))
        return self._query(dict(parse_qsl(address.query)).get("q", ""))

    def _log_in(self, form: dict[str, str]) -> Answer:
        if form != {"grant_type": "client_credentials", **config.CLIENT}:
            return as_json({"error": "invalid_client"}, 400)
        self._tokens.add(token := secrets.token_hex(8))
        return as_json({"access_token": token, "token_type": "Bearer"})

    def _query(self, soql: str) -> Answer:
        if not (query := _QUERY.fullmatch(soql)):
            return _error(400, "MALFORMED_QUERY")
        if query[1].casefold() != config.REFERENCE_FIELD_NAME.casefold():
            return _error(400, "INVALID_FIELD")
        wanted = set(re.findall(r"\w+", query[2]))
        return self._page(
            [
                {"CaseNumber": case["CaseNumber"], config.REFERENCE_FIELD_NAME: reference}
                for case in self._cases.accepted
                if (reference := case.get(config.REFERENCE_FIELD_ID)) in wanted
            ]
        )

    def _page(self, records: list[dict[str, Any]]) -> Answer:
        first, rest = records[: self.page_size], records[self.page_size :]
        page = {"totalSize": len(records), "done": not rest, "records": first}
        if rest:
            page["nextRecordsUrl"] = cursor = f"/services/data/v66.0/query/{secrets.token_hex(8)}"
            self._cursors[cursor] = rest
        return as_json(page)


def _error(status: int, code: str) -> Answer:
    return as_json([{"message": code.replace("_", " ").lower(), "errorCode": code}], status)
