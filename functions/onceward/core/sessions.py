"""`requests` for the calls that aren't a job's effect, with a limit on the whole reply."""

import time
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from onceward.core.connections import TimedResponse
from onceward.tls import public_context


class Session(requests.Session):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.trust_env = False
        self.mount("http://", adapter := _Adapter(seconds))
        self.mount("https://", adapter)


class _Adapter(HTTPAdapter):
    def __init__(self, seconds: float) -> None:
        super().__init__(max_retries=0)
        self._seconds = seconds

    def get_connection_with_tls_context(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(request, *args, **kwargs)
        if pool.scheme == "https":
            pool.conn_kw["ssl_context"] = public_context()

        def connection(**options: Any) -> Any:
            made = type(pool).ConnectionCls(**options)
            made.response_class = self._response
            return made

        pool.ConnectionCls = connection
        return pool

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """The shared context verifies. The inherited method would load the authorities again."""

    def _response(self, sock: Any, **options: Any) -> TimedResponse:
        return TimedResponse(sock, until=time.monotonic() + self._seconds, **options)
