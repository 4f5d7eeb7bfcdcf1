"""What the machine has, and whether Polywell starts on it."""

import os
import platform
import shutil
import sys

from kit.processes import Deadline, run_all
from kit.visit import Visit

TORCH_PROBE = """
import torch
gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
print(f"{torch.__version__}, which finds {gpu}")
"""
GPU_QUERY = "--query-gpu=name,driver_version,memory.total,clocks.max.sm,clocks.max.mem,power.limit"


def run(visit: Visit, deadline: Deadline) -> None:
    report = visit.report
    jobs = [
        visit.polywell("polywell doctor", "doctor", "--json"),
        visit.job("PyTorch", sys.executable, "-c", TORCH_PROBE),
    ]
    if shutil.which("nvidia-smi"):
        jobs.append(visit.job("nvidia-smi", "nvidia-smi", GPU_QUERY, "--format=csv,noheader"))
    doctor, *others = run_all(jobs, deadline)

    cores, libc = len(os.sched_getaffinity(0)), " ".join(platform.libc_ver())
    host = f"Python {platform.python_version()}, {cores} cores, Linux {platform.release()}, {libc}"
    findings = {"host": {"ok": True, "detail": host}}
    if doctor.stdout:
        findings |= doctor.json
    for outcome in others:
        detail = (
            outcome.stdout.strip() or (outcome.output or outcome.problem or "").splitlines()[-1]
        )
        findings[outcome.name] = {"ok": outcome.problem is None, "detail": detail}
    for subject, finding in findings.items():
        report.add(f"- {subject}: {'' if finding['ok'] else 'unusable: '}{finding['detail']}")
        report.record("machine", {"subject": subject} | finding)

    if doctor.problem:
        report.fail(f"{doctor.name} {doctor.problem}", doctor.stderr)
    elif not findings["cuda"]["ok"]:
        report.fail("Polywell cannot use a GPU here. --rehearse runs without one.")
