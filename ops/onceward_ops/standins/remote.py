"""The stand-ins of a running local stack, from outside their process."""

from typing import Any

import requests


class RemoteStandIn:
    def __init__(self, base_url: str, name: str) -> None:
        self._url = f"{base_url}/control/{name}"

    @property
    def accepted(self) -> list[dict[str, Any]]:
        return list(self._call("GET", self._url).json()["accepted"])

    @property
    def requests(self) -> list[dict[str, Any]]:
        return list(self._call("GET", self._url).json()["requests"])

    def tell(self, action: str, **arguments: Any) -> None:
        self._call("POST", f"{self._url}/{action}", json=arguments)

    def _call(self, method: str, url: str, **options: Any) -> Any:
        with requests.Session() as session:
            session.trust_env = False
            response = session.request(method, url, timeout=30, **options)
        response.raise_for_status()
        return response
