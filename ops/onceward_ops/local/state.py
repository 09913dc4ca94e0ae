"""What a running local stack keeps in its home folder, for later commands to find."""

import os
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from onceward.settings import FILE
from onceward_ops.local.errors import LocalStackError
from onceward_ops.local.servers import LOOPBACK, Server

SERVERS = ("mysql", "emulator", "standins")
DATABASE = "onceward"
DATABASE_USER = "onceward"


def default_home() -> Path:
    return Path(os.environ.get("ONCEWARD_HOME") or ".onceward").expanduser().resolve()


class State(BaseModel, frozen=True):
    home: Path
    emulator_port: int
    mysql_port: int
    standins_port: int
    mysql_password: str
    # The SQL that made the application's tables.
    schema_sql: str
    # The settings file of the last deploy, beside which a team's own jobs lie.
    config: Path = FILE

    @classmethod
    def find(cls, home: Path, servers: tuple[str, ...] = SERVERS) -> Self:
        """The stack in `home`, if these servers of it are running."""
        file = cls.file(home)
        if not file.exists():
            raise LocalStackError(f"no local stack is up in {home}; run `onceward local up`")
        for name in servers:
            if not Server(home, name).running():
                raise LocalStackError(
                    f"the local stack's {name} has stopped; `onceward local up` starts a new stack"
                )
        return cls.model_validate_json(file.read_bytes()).model_copy(update={"home": home})

    @staticmethod
    def file(home: Path) -> Path:
        return home / "stack.json"

    def save(self) -> None:
        partial = self.file(self.home).with_suffix(".partial")
        partial.touch(mode=0o600)
        partial.write_bytes(self.model_dump_json().encode())
        partial.replace(self.file(self.home))

    @property
    def settings_file(self) -> Path:
        """The settings as they were deployed."""
        return self.home / "settings.json"

    @property
    def endpoint_url(self) -> str:
        return f"http://{LOOPBACK}:{self.emulator_port}"

    @property
    def standins_url(self) -> str:
        return f"http://{LOOPBACK}:{self.standins_port}"

    @property
    def database_url(self) -> str:
        address = f"{LOOPBACK}:{self.mysql_port}"
        return f"mysql://{DATABASE_USER}:{self.mysql_password}@{address}/{DATABASE}"
