"""The scripts of benchmarks/, on the build that `make` leaves."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "benchmarks"

pytestmark = pytest.mark.long


def run(script, *words):
    return subprocess.run(
        [sys.executable, SCRIPTS / script, *words], capture_output=True, text=True
    )


def test_the_pytorch_workloads_compute_what_the_graph_files_do():
    done = run("peers.py", "--check", "--shrink=64")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("agrees") == 23


def test_the_gpu_report_can_be_rehearsed(tmp_path):
    report = tmp_path / "report.md"
    flags = ["--rehearse", "--shrink=64", "--tests=Launch.*", f"--output={report}"]
    assert run("gpu_report.py", *flags, "softmax_wide").returncode == 0, report.read_text()
    for words in ("No GPU took part", "6 of 6 runs passed", "| softmax_wide |", "1.3 times"):
        assert words in report.read_text()


def test_a_gpu_report_that_runs_out_of_time_says_so(tmp_path):
    report = tmp_path / "report.md"
    assert run("gpu_report.py", "--rehearse", "--seconds=2", f"--output={report}").returncode == 1
    assert "did not finish in time" in report.read_text()
    assert "Time ran out" in report.read_text()
