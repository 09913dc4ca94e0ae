"""Writes log lines from many threads, none of which waits for another."""

import logging
import sys
import threading
from collections import deque
from functools import cache

from aws_lambda_powertools import Logger


@cache
def shared_logger() -> Logger:
    return Logger(service="onceward", logger_handler=_SharedOutput())


class _SharedOutput(logging.Handler):
    """A thread that finds another one writing leaves its line for that one to write as well.

    The usual handler makes the threads queue for its lock, and each makes a system call of its own.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[str] = deque()
        self._writing = threading.Lock()

    def handle(self, record: logging.LogRecord) -> bool:
        if wanted := bool(self.filter(record)):
            try:
                self.emit(record)
            except Exception:  # noqa: BLE001 - printed, as by any handler; it mustn't fail a job
                self.handleError(record)
        return wanted

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(self.format(record) + "\n")
        while self._lines and self._writing.acquire(blocking=False):
            try:
                sys.stdout.write("".join(self._lines.popleft() for _ in range(len(self._lines))))
                sys.stdout.flush()
            finally:
                self._writing.release()
