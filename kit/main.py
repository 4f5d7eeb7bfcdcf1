"""Tests and times Polywell on this machine's GPU, and writes a report as it goes.

Needs no network, and stops after 8 minutes. Exits with 1 if anything failed or did not finish. What
the machine lacks, and a speed goal that is missed, show only in the report.
"""

import argparse
import os
import signal
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from graph_file import parse_graphs, positive

from kit import processes
from kit.processes import Deadline
from kit.report import Report
from kit.stages import check, counters, cpp_tests, doctor, python_tests, sanitizer, timings
from kit.visit import VARIANTS, Visit

# The rest of the time allowed is for ending processes and reports.
STAGES_SHARE = 0.98


@dataclass
class Stage:
    title: str
    weight: int  # Its share of the time. What it leaves goes to the next.
    run: Callable[[Visit, Deadline], None]


# The most valuable first.
STAGES = {
    "doctor": Stage("The machine", 2, doctor.run),
    "check": Stage("Checks", 4, check.run),
    "time": Stage("Milliseconds", 5, timings.run),
    "tests": Stage("C++ tests", 3, cpp_tests.run),
    "python": Stage("Python tests", 2, python_tests.run),
    "sanitizer": Stage("compute-sanitizer", 2, sanitizer.run),
    "counters": Stage("Nsight Compute beside the simulator", 2, counters.run),
}


def list_among(choices: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := [item for item in text.split(",") if item not in choices]:
            raise argparse.ArgumentTypeError(f"'{unknown[0]}' is none of {', '.join(choices)}")
        return text.split(",")

    return parse


def command_line(report_name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    variants = [str(variant) for variant in range(VARIANTS)]
    add("--stages", type=list_among([*STAGES]), default=[*STAGES], help=f"of {','.join(STAGES)}")
    add("--variants", type=list_among(variants), default=variants, help=f"of {','.join(variants)}")
    add("--tests", help="a GoogleTest pattern")
    add("--seconds", type=positive, default=480, help="the time allowed")
    add("--repeats", type=positive, default=20, help="timed calls for each figure")
    add("--rehearse", action="store_true", help="test on the simulator, and time on the CPU")
    add(
        "--output",
        type=Path,
        default=Path(os.environ.get("OUT") or ".") / report_name,
        help="the report; its .json and .log lie beside it (default: %(default)s)",
    )
    return parser


def run_stages(visit: Visit, names: list[str], start: float, seconds: float) -> None:
    stages = {name: stage for name, stage in STAGES.items() if name in names}
    weights = sum(stage.weight for stage in stages.values())
    end = start
    for name, stage in stages.items():
        end += STAGES_SHARE * seconds * stage.weight / weights
        with visit.report.stage(name, stage.title):
            try:
                stage.run(visit, Deadline(end))
            except Exception:
                visit.report.fail("The stage crashed", traceback.format_exc())


def main(report_name: str) -> int:
    start = time.monotonic()
    parser = command_line(report_name)
    options, graphs = parse_graphs(parser)
    # Nothing is timed that was not checked.
    names = [*options.stages, "check"] if "time" in options.stages else options.stages
    try:
        report = Report(options.output, options.rehearse)
    except OSError as error:
        parser.error(f"cannot write the report: {error}")

    def leave(number: int, _: object) -> NoReturn:
        processes.stop_all()
        raise SystemExit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, leave)
    with tempfile.TemporaryDirectory(prefix="polywell-kit-") as scratch:
        try:
            run_stages(Visit(options, graphs, report, Path(scratch)), names, start, options.seconds)
        finally:
            processes.stop_all()
            report.conclude()
    return 0 if report.is_clean else 1
