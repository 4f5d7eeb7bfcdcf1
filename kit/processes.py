"""Runs programs that may be missing, crash or hang."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from kit import ROOT

OUT_OF_TIME = "did not finish in time"
# A job may hold a full-size graph's tensors, and a context on the GPU.
BYTES_PER_JOB, MOST_JOBS = 4 << 30, 16
LEAST_TURN_SECONDS = 30

_running: set[subprocess.Popen[bytes]] = set()
_is_stopping = threading.Event()


@dataclass(frozen=True)
class Deadline:
    end: float

    @property
    def seconds_left(self) -> float:
        return 0 if _is_stopping.is_set() else max(self.end - time.monotonic(), 0)

    def turn(self) -> "Deadline":
        """For one of many steps in a row: if it hangs, the others still get their time."""
        seconds = max(self.seconds_left / 3, LEAST_TURN_SECONDS)
        return Deadline(min(time.monotonic() + seconds, self.end))


@dataclass
class Job:
    name: str
    command: Sequence[str | Path]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Outcome:
    name: str
    problem: str | None  # Such as "was killed by SIGSEGV".
    stdout: str = ""
    stderr: str = ""

    @property
    def output(self) -> str:
        return "\n".join(text for text in (self.stdout.strip(), self.stderr.strip()) if text)

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


def start(job: Job, stdin: Any, stdout: Any, stderr: Any) -> subprocess.Popen[bytes]:
    """In a process group of its own, so that `stop` also reaches what it starts."""
    process = subprocess.Popen(
        job.command,
        cwd=ROOT,
        env=os.environ | job.environment,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )
    _running.add(process)
    return process


def stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):  # One that is stuck in the driver may never end.
        process.wait(2)
    _running.discard(process)


def stop_all() -> None:
    _is_stopping.set()
    for process in list(_running):
        stop(process)


def problem_of(process: subprocess.Popen[bytes], deadline: Deadline) -> str | None:
    """Waits for the process, and stops what is left of it."""
    try:
        status = process.wait(deadline.seconds_left)
    except subprocess.TimeoutExpired:
        return OUT_OF_TIME
    finally:
        stop(process)
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"failed with status {status}" if status else None


def text_of(file: IO[bytes], offset: int = 0) -> str:
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), size - offset, offset).decode(errors="replace")


def run(job: Job, deadline: Deadline) -> Outcome:
    if not deadline.seconds_left:
        return Outcome(job.name, OUT_OF_TIME)
    # A pipe would stay open as long as any child of a child lives.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = start(job, subprocess.DEVNULL, stdout, stderr)
        except OSError as error:
            return Outcome(job.name, "did not start", stderr=str(error))
        return Outcome(job.name, problem_of(process, deadline), text_of(stdout), text_of(stderr))


def run_all(jobs: Sequence[Job], deadline: Deadline) -> Iterator[Outcome]:
    """Starts them at once, as many as the machine holds, and gives their outcomes in order."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    width = min(len(os.sched_getaffinity(0)), max(memory // BYTES_PER_JOB, 1), MOST_JOBS)
    pool = ThreadPoolExecutor(width)
    outcomes = pool.map(lambda job: run(job, deadline), jobs)
    pool.shutdown(wait=False)
    return outcomes
