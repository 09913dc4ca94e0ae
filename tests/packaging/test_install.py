"""The package, installed by pip in a clean environment outside the checkout."""

import re
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.infra.stages import cdk
from tests.support.deployed import ROOT, onceward

pytestmark = pytest.mark.packaging


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    (file,) = folder.glob("*.whl")
    return file


def test_the_wheel_installs_only_its_three_packages(wheel):
    with zipfile.ZipFile(wheel) as archive:
        top = {name.partition("/")[0] for name in archive.namelist() if "dist-info" not in name}

    assert top == {"onceward", "onceward_infra", "onceward_ops"}


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.acceptance)])
def test_an_install_runs_the_demo_and_synthesizes_a_new_project(source, wheel, tmp_path):
    venv.create(tmp_path / ".venv", with_pip=True, symlinks=True)
    pins = re.findall(r"^(\S+==.*?) \\$", (ROOT / "locks/dev.txt").read_text(), re.MULTILINE)
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    package = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    programs = tmp_path / ".venv/bin"
    pip = [programs / "pip", "install", "--quiet", "--no-compile", "-c", "pins.txt", package]
    subprocess.run(pip, cwd=tmp_path, check=True)

    for command in ("demo", "init"):
        done = onceward(
            command, home=tmp_path / "home", cwd=tmp_path, program=programs / "onceward"
        )
        assert done.returncode == 0, done.stdout + done.stderr
    done = cdk(tmp_path, "synth", "--quiet")

    assert done.returncode == 0, done.stdout
    assert (tmp_path / "cdk.out/onceward-local.template.json").exists()
