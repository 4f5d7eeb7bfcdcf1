#!/usr/bin/env python3
"""Tests and times Polywell on this machine's GPU, and writes one report.

Needs a build and PyTorch, but no network, and stops after 8 minutes. Exits with 1 if anything
failed or did not finish; a speed goal that is missed shows only in the report.
"""

import argparse
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import peers
import torch
from workload import Workload, parse_options, positive

ROOT = Path(__file__).resolve().parent.parent
# Where each stage must end, as a share of the time allowed.
TESTS_END, SANITIZER_END, TIMINGS_END = 0.35, 0.45, 0.97
SHARDS = 4
# The reference evaluator would take minutes over the workloads at full size.
CHECK_SHRINK = 16
# The other programs never use a GPU.
TEST_PROGRAMS = ("runtime", "back_ends", "graphs", "compiler", "tools", "ops", "scheduler", "fuzz")

# One of each way in which threads and blocks work together.
SANITIZED = {
    "transpose_add": {"M": 192, "N": 97},
    "layer_norm": {"N": 9, "H": 4096},
    "softmax_wide": {"N": 20, "H": 50257},
    "sum_all": {"N": 500001},
    "batch_norm_nhwc": {"N": 8},
    "layer_norm_backward": {"N": 600, "H": 2048},
}
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")

LARGE_BYTES = 100e6
LEAST_NOISE = 0.03
SHOULD_LEAD = re.compile("batch_norm.*|group_norm.*|.*norm_backward|softmax_wide")


@dataclass
class Job:
    name: str
    command: list[str | Path]
    environment: dict[str, str]


class Report:
    """Written as it grows, so that a run that is cut short leaves what it had."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_clean = True
        path.write_text("")

    def add(self, text: str, is_failure: bool = False) -> None:
        self.is_clean &= not is_failure
        print(text, flush=True)
        with self.path.open("a") as file:
            print(text, file=file)

    def run_all(self, jobs: Sequence[Job], deadline: float) -> None:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            problems = list(pool.map(lambda job: run(job, deadline), jobs))
        self.add(f"{problems.count(None)} of {len(jobs)} runs passed.", is_failure=not jobs)
        for job, problem in zip(jobs, problems, strict=True):
            if problem is not None:
                self.add(f"\n{job.name}: {problem}", is_failure=True)


def run(job: Job, deadline: float) -> str | None:
    """Returns what went wrong, if anything."""
    try:
        done = subprocess.run(
            job.command,
            cwd=ROOT,
            env=os.environ | job.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=max(deadline - time.monotonic(), 0),
        )
    except subprocess.TimeoutExpired:
        return "did not finish in time"
    return f"failed\n```\n{done.stdout[-3000:]}\n```" if done.returncode else None


def test_jobs(build: Path, device: str, pattern: str) -> Iterator[Job]:
    flags = ["--gtest_brief=1", f"--gtest_filter={pattern}-Long*:*/Long*"]
    for program in (build / f"bin/{name}_tests" for name in TEST_PROGRAMS):
        for shard in range(SHARDS):
            environment = {
                "POLYWELL_TEST_DEVICE": device,
                "GTEST_TOTAL_SHARDS": str(SHARDS),
                "GTEST_SHARD_INDEX": str(shard),
            }
            yield Job(f"{program.name}, shard {shard}", [program, *flags], environment)


def check_job(workload: Workload, device: str, wrapper: Sequence[str] = ()) -> Job:
    command = [*wrapper, *workload.command("run", "--check", f"--device={device}")]
    return Job(" ".join([*wrapper, workload.name]), command, {})


def sanitize(report: Report, build: Path, device: str, deadline: float) -> None:
    sample = [Workload(name, build, sizes) for name, sizes in SANITIZED.items()]
    if device == "sim":
        report.add("The simulator's own checks stand in for it.")
        return report.run_all([check_job(each, device) for each in sample], deadline)

    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:{toolkit}/bin")
    if program is None:
        return report.add("Skipped: compute-sanitizer is not installed.")
    jobs = [
        check_job(each, device, [program, f"--tool={tool}", "--error-exitcode=1"])
        for tool in SANITIZER_TOOLS
        for each in sample
    ]
    if "Device not supported" in (run(jobs[0], deadline) or ""):
        return report.add("Skipped: compute-sanitizer does not support this machine.")
    report.run_all(jobs, deadline)


def goals(rows: Sequence[peers.Row]) -> Iterator[str]:
    def verdict(goal: str, misses: list[str]) -> str:
        return f"- {goal}: {'missed by ' + ', '.join(misses) if misses else 'met'}"

    if large := [row for row in rows if row.floor_bytes > LARGE_BYTES]:
        slow = [row.name for row in large if row.gb_per_s < 0.9 * row.copy_gb_per_s]
        yield verdict("90% of a copy's bandwidth above 100 MB", slow)
    behind = [
        row.name
        for row in rows
        if row.polywell_ms > row.compiled_ms * (1 + max(row.spread, LEAST_NOISE))
    ]
    yield verdict("Never behind torch.compile beyond noise", behind)
    if leads := [row.compiled_ms / row.polywell_ms for row in rows if SHOULD_LEAD.match(row.name)]:
        mean = statistics.geometric_mean(leads)
        goal = "1.3 times its speed on batch and group norms, norm gradients and wide softmax"
        yield f"- {goal}: {mean:.2f}, {'met' if mean >= 1.3 else 'missed'}"


class OutOfTime(BaseException):
    """No `except Exception` within PyTorch may swallow it."""


def time_workloads(report: Report, workloads: list[Workload], device: str, deadline: float) -> None:
    def interrupt(*_: object) -> NoReturn:
        raise OutOfTime

    peers.prepare(torch.get_num_threads())
    report.add(peers.HEADING)
    rows, problems = [], []
    signal.signal(signal.SIGALRM, interrupt)
    signal.alarm(max(int(deadline - time.monotonic()), 1))
    try:
        for workload in workloads:
            try:
                rows.append(peers.measure(workload, device, repeats=20))
                report.add(str(rows[-1]))
            except Exception as error:
                problems.append(f"{workload.name}: {error}")
    except OutOfTime:
        problems.append(f"Time ran out after {len(rows)} of {len(workloads)} workloads.")
    signal.alarm(0)
    for problem in problems:
        report.add(f"\n{problem}", is_failure=True)
    if rows:
        report.add("\n".join(["", peers.summarize(rows), "", *goals(rows)]))


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu_report.md"))
    parser.add_argument("--seconds", type=positive, default=480, help="the time allowed")
    parser.add_argument("--tests", default="*", help="a GoogleTest pattern")
    parser.add_argument(
        "--rehearse", action="store_true", help="test on the simulator, and time on the CPU"
    )
    options, workloads = parse_options(parser)
    if not options.rehearse and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; --rehearse runs without one")
    build = options.build.resolve()
    tested, timed = ("sim", "cpu") if options.rehearse else ("cuda", "cuda")

    report = Report(options.output)
    if options.rehearse:
        report.add("# A rehearsal\n\nNo GPU took part. The times are a CPU's.")
    else:
        report.add(f"# Polywell on {torch.cuda.get_device_name()}")
    doctor = subprocess.run([build / "bin/polywell", "doctor"], capture_output=True, text=True)
    report.add(f"\nPyTorch {torch.__version__}\n\n```\n{doctor.stdout}```\n\n## Tests\n")
    jobs = [check_job(workload.shrunk(CHECK_SHRINK), tested) for workload in workloads]
    jobs += test_jobs(build, tested, options.tests)
    report.run_all(jobs, start + TESTS_END * options.seconds)
    report.add("\n## compute-sanitizer\n")
    sanitize(report, build, tested, start + SANITIZER_END * options.seconds)
    report.add("\n## Milliseconds\n")
    time_workloads(report, workloads, timed, start + TIMINGS_END * options.seconds)
    return 0 if report.is_clean else 1


if __name__ == "__main__":
    sys.exit(main())
