"""The Python package, and its tests on CUDA tensors."""

import re
import sys

from kit import ROOT, processes
from kit.processes import Deadline, run_all
from kit.visit import Visit

PACKAGE_PROBE = "import polywell; print(polywell._core.__file__)"
MISSING_MODULE = re.compile(r"No module named '?(\w+)")
ALL_SKIPPED = "failed with status 5"


def run(visit: Visit, deadline: Deadline) -> None:
    report = visit.report
    probe = visit.job("Importing polywell", sys.executable, "-c", PACKAGE_PROBE)
    imported = processes.run(probe, deadline)
    if sys.version_info < (3, 12) and (ROOT / "site-packages").exists():
        report.skip("the kit's module needs Python 3.12 or later")
        return
    if MISSING_MODULE.search(imported.stderr) and not (ROOT / "site-packages").exists():
        report.skip("the package is not installed; `pip install .` does that")
        return
    if not report.count_passed([imported]):
        return
    report.add(f"The package loads {imported.stdout.strip()}.\n")

    # Other plugins on the machine take seconds to load, and may bring CUDA libraries of their own.
    pytest = [sys.executable, "-m", "pytest", "-v", "-rfEs", "--tb=short", "-pno:cacheprovider"]
    files = sorted(ROOT.glob("tests/python/test_cuda*.py"))
    jobs = [visit.job(f.name, *pytest, f, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1") for f in files]
    if not jobs:
        report.skip("there is no tests/python/test_cuda*.py")
    for outcome in run_all(jobs, deadline):
        totals = "".join(re.findall(r"^=+ (\d+ .*?) in [\d.]+s", outcome.stdout, re.M))
        missing = set(MISSING_MODULE.findall(outcome.output)) - {"polywell"}
        if outcome.problem and missing and not re.search("passed|failed", totals):
            report.skip(f"{outcome.name} needs {', '.join(sorted(missing))}", outcome.output)
        elif outcome.problem in (None, ALL_SKIPPED) and "passed" not in totals:
            reasons = re.findall(r"^SKIPPED \[\d+\] \S+ (.*)", outcome.stdout, re.M)
            report.skip(f"all of {outcome.name}", "\n".join(dict.fromkeys(reasons)))
        else:
            report.add(f"- {outcome.name}: {totals or outcome.problem}")
            report.count_passed([outcome])
