"""The two calls of Solapi's that examples/solapi makes, as Solapi's SDK describes them."""

import hmac
import json
import re
from datetime import datetime

from onceward_ops.standins.receiver import Answer, Receiver, Request, as_json

_LOGIN = re.compile(r"HMAC-SHA256 ApiKey=\w+, Date=(\S+), salt=(\w+), signature=(\w+)")


class Solapi(Receiver):
    def __init__(self) -> None:
        super().__init__()
        self.api_secret = "stand-in"

    def act(self, request: Request) -> Answer:
        login = _LOGIN.fullmatch(request.headers.get("authorization", ""))
        signed = login and hmac.new(
            self.api_secret.encode(), (login[1] + login[2]).encode(), "sha256"
        )
        if not (login and signed and signed.hexdigest() == login[3]):
            return as_json({"errorCode": "SignatureDoesNotMatch"}, 403)
        match request.method, request.path.partition("?")[0].partition("/messages/v4/")[2]:
            case "POST", "send-many/detail":
                return self._send(request)
            case "GET", "list-old":
                return self._list(request.query)
        return Answer(404)

    def _send(self, request: Request) -> Answer:
        (sent,) = json.loads(request.body)["messages"]
        result = {"messageId": f"M4V{len(self.requests)}", "statusCode": "2000"}
        if not sent["to"].isdigit():
            return as_json({"failedMessageList": [{**result, "statusCode": "1010"}]})
        self.accepted.append({**sent, **result, "at": request.at})
        return as_json({"failedMessageList": [], "messageList": [result]})

    def _list(self, query: dict[str, str]) -> Answer:
        start, end = (
            datetime.fromisoformat(query[k]).timestamp() for k in ("startDate", "endDate")
        )
        found = {
            sent["messageId"]: sent
            for sent in self.accepted
            if start <= sent["at"] <= end and sent["to"] == query.get("to", sent["to"])
        }
        return as_json({"limit": int(query.get("limit", 20)), "messageList": found})
