"""`pip install` into a fresh environment, outside the checkout. It installs what is committed."""

import json
import os
import subprocess
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """
import numpy, polywell
double = polywell.fuse(device="sim")(lambda x: x * 2)
print(double(numpy.arange(3.0)).tolist(), polywell.fuse(lambda x: x.sum())(numpy.ones(5)))
"""

pytestmark = pytest.mark.long


def fresh_environment(folder):
    venv.create(folder, with_pip=True)
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("CUDA", "PYTHON"))}

    def run(program, *words):
        command = [folder / "bin" / program, *words]
        return subprocess.check_output(command, cwd=folder, env=variables, text=True)

    return run


def test_a_git_url_and_then_its_wheel_install(tmp_path, monkeypatch):
    # pip keeps the wheel that it builds from a URL with a commit, so one build serves both.
    monkeypatch.setenv("PIP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PIP_NO_CACHE_DIR", raising=False)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()

    def install(source, folder):
        run = fresh_environment(folder)
        run("pip", "install", "--quiet", "numpy", source)
        assert run("python", "-c", PROGRAM) == "[0.0, 2.0, 4.0] 5.0\n"
        assert str(folder) in json.loads(run("polywell", "doctor", "--json"))["nvrtc"]["detail"]

    install(f"git+file://{ROOT}@{commit}", tmp_path / "from_git")
    (wheel,) = (tmp_path / "cache").rglob("polywell-*.whl")
    install(wheel, tmp_path / "from_wheel")
