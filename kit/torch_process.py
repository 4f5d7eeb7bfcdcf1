"""The process that holds PyTorch: benchmarks/serve_kit.py. It starts again whenever it is lost."""

import json
import select
import subprocess
import tempfile
from contextlib import suppress
from typing import Any

from kit import processes
from kit.processes import OUT_OF_TIME, Deadline, Job, Outcome


class TorchProcess:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._process: subprocess.Popen[bytes] | None = None
        self._stderr = tempfile.TemporaryFile()
        self._stderr_read = 0

    def start(self, deadline: Deadline) -> Outcome:
        """Fails if there is no PyTorch, or none for the device."""
        self.stop()
        self._process = processes.start(self._job, subprocess.PIPE, subprocess.PIPE, self._stderr)
        return self._reply(self._process, self._job.name, deadline)

    def stop(self) -> None:
        if self._process is not None:
            processes.stop(self._process)
            self._process = None

    def ask(self, name: str, request: dict[str, Any], deadline: Deadline) -> Outcome:
        """The outcome's stdout is the reply."""
        if not deadline.seconds_left:
            return Outcome(name, OUT_OF_TIME)
        if self._process is None and (started := self.start(deadline)).problem:
            return Outcome(name, started.problem, stderr=started.stderr)
        assert self._process is not None and self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request, default=str).encode() + b"\n")
            self._process.stdin.flush()
        return self._reply(self._process, name, deadline.turn())

    def _reply(self, process: subprocess.Popen[bytes], name: str, deadline: Deadline) -> Outcome:
        assert process.stdout is not None
        is_ready = select.select([process.stdout], [], [], deadline.seconds_left)[0]
        line = process.stdout.readline().decode() if is_ready else ""
        if line:
            problem = "raised an exception" if json.loads(line) is None else None
        else:
            problem = processes.problem_of(process, deadline) or "ended without a reply"
            self._process = None
        stderr = processes.text_of(self._stderr, self._stderr_read)
        self._stderr_read = self._stderr.seek(0, 2)
        return Outcome(name, problem, "" if problem else line, stderr)
