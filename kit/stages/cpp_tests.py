"""The GoogleTest programs, on the GPU. Shards keep the cores busy, and confine a crash."""

import re
from collections import Counter
from dataclasses import replace

from kit.processes import Deadline, Outcome, run_all
from kit.visit import Visit

SHARDS = 4
# Unless it is given a pattern, a rehearsal runs one test in so many.
REHEARSED_SHARE = 8
PASSING_TEST = re.compile(r"^\[ RUN +\] .*\n\[ +OK \] .*\n|^\[-+\] .*\n+", re.M)


def run(visit: Visit, deadline: Deadline) -> None:
    pattern = visit.options.tests
    is_sample = visit.is_rehearsal and pattern is None
    total, shards = (REHEARSED_SHARE, [0]) if is_sample else (SHARDS, range(SHARDS))
    wanted, _, unwanted = (pattern or "*").partition("-")
    jobs = [
        visit.job(
            f"{program.name}, shard {shard},",
            program,
            f"--gtest_filter={wanted}-Long*:*/Long*:{unwanted}",
            POLYWELL_TEST_DEVICE="cuda",
            GTEST_TOTAL_SHARDS=str(total),
            GTEST_SHARD_INDEX=str(shard),
        )
        for shard in shards
        for program in sorted((visit.build / "bin").glob("*_tests"))
    ]
    tests: Counter[str] = Counter()

    def counted(outcome: Outcome) -> Outcome:
        """Its output then ends with the test that hung or crashed."""
        tests.update(re.findall(r"^\[ +(OK|SKIPPED) \] .* ms\)$", outcome.stdout, re.M))
        return replace(outcome, stdout=PASSING_TEST.sub("", outcome.stdout))

    runs = visit.report.count_passed(map(counted, run_all(jobs, deadline)))
    visit.report.add(
        f"{runs} of {len(jobs)} runs passed, with {tests['OK']} tests; {tests['SKIPPED']} were "
        f"skipped.{f' This is a sample of one test in {total}.' if is_sample else ''}"
    )
    if runs == len(jobs) and not tests["OK"]:
        visit.report.fail(f"No test in {visit.build / 'bin'} matches {pattern or '*'}")
