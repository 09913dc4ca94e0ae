"""The programs that the local stack runs, installed once in the user's cache folder."""

import asyncio
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import rattler
from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from onceward_ops.local.errors import LocalStackError

_HERE = Path(__file__).parent
_PROGRAMS = ("mysql-server 8.4.*", "mysql-client 8.4.*", "nodejs 24.*", "python 3.14.*")
_EMULATOR_LOCK = _HERE / "emulator.lock"
_CDK_FILES = (_HERE / "cdk/package.json", _HERE / "cdk/package-lock.json")


@dataclass(frozen=True)
class Tools:
    folder: Path

    @property
    def bin(self) -> Path:
        """Holds mysqld, mysql, node, cdk and the Lambda runtime's version of python."""
        return self.folder / "bin"

    @property
    def emulator_python(self) -> Path:
        """The emulator pins its own botocore, so it has an environment to itself."""
        return self.folder / "emulator/bin/python"

    @property
    def path(self) -> str:
        """The PATH variable, with these programs first."""
        return os.pathsep.join([str(self.bin), *os.get_exec_path()])


def install(progress: Callable[[str], None] = lambda _: None) -> Tools:
    pins = b"".join(file.read_bytes() for file in (_EMULATOR_LOCK, *_CDK_FILES))
    digest = hashlib.sha256(pins + repr(_PROGRAMS).encode()).hexdigest()[:12]
    tools = Tools(user_cache_path("onceward", ensure_exists=True) / f"tools-{digest}")
    complete = tools.folder / "complete"
    with FileLock(f"{tools.folder}.lock"):
        if not complete.exists():
            shutil.rmtree(tools.folder, ignore_errors=True)
            progress("Downloading MySQL, Node and Python (once, about 120 MB)")
            asyncio.run(_install_programs(tools))
            progress("Downloading the AWS emulator and the CDK (once)")
            _install_emulator(tools)
            _install_cdk(tools)
            complete.touch()
    return tools


async def _install_programs(tools: Tools) -> None:
    try:
        records = await rattler.solve(
            ["conda-forge"], _PROGRAMS, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, tools.folder, show_progress=False)
    except Exception as error:  # rattler's errors share no base class.
        raise LocalStackError(f"can't download MySQL and Node from conda-forge: {error}") from error


def _install_emulator(tools: Tools) -> None:
    uv, python = find_uv_bin(), tools.emulator_python
    _run(tools, "the emulator", uv, "venv", "--python", tools.bin / "python", python.parents[1])
    _run(
        tools,
        "the emulator",
        *(uv, "pip", "install", "--python", python, "--compile-bytecode"),
        *("--require-hashes", "-r", _EMULATOR_LOCK),
    )


def _install_cdk(tools: Tools) -> None:
    folder = tools.folder / "cdk"
    folder.mkdir()
    for file in _CDK_FILES:
        shutil.copy(file, folder)
    _run(tools, "the CDK", "npm", "ci", "--prefix", folder, "--ignore-scripts", "--no-audit")
    (tools.bin / "cdk").symlink_to(folder / "node_modules/.bin/cdk")


def _run(tools: Tools, what: str, *command: str | Path) -> None:
    environment = {**os.environ, "PATH": tools.path, "NPM_CONFIG_UPDATE_NOTIFIER": "false"}
    done = subprocess.run(
        command, cwd=tools.folder, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise LocalStackError(f"can't install {what}: {done.stderr.strip()}")
