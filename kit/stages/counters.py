"""Nsight Compute's counters beside the simulator's, for the plans that are timed."""

import csv
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

from comparison import cell

from kit import processes
from kit.plans import Plan, compile_plans
from kit.processes import Deadline, Outcome, run_all
from kit.report import table_heading, table_row
from kit.visit import Visit

# Each column is the sum of some metrics, beside one of the simulator's counters.
COLUMNS = {
    "Sectors requested": (
        "sectors_requested",
        "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
        "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    ),
    "Bytes of DRAM": ("footprint_bytes", "dram__bytes.sum"),
    "Bank conflicts": ("bank_conflicts", "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"),
    "Warp instructions": ("warp_instructions", "smsp__inst_executed.sum"),
}
METRICS = [metric for _, *metrics in COLUMNS.values() for metric in metrics]
# These only go to the JSON.
METRICS += [
    "gpu__time_duration.sum",
    "lts__t_sectors.sum",
    "launch__registers_per_thread",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "dram__throughput.avg.pct_of_peak_sustained_elapsed",
]
# The clocks stay as they are: the machine may be shared.
FLAGS = ["--csv", "--print-units=base", "--clock-control=none", f"--metrics={','.join(METRICS)}"]
NO_COUNTERS = re.compile(
    "ERR_NVGPUCTRPERM|Failed to initialize the profiler|(Profiling|collection) is not supported"
)

Launch = dict[str, Any]
Profile = tuple[Outcome, list[Launch]]


def parse_launches(output: str, kernels: Collection[str]) -> list[Launch]:
    """The metrics of each launch of these kernels. The CSV has a line for each metric."""
    lines = [line for line in output.splitlines() if line.startswith('"')]
    launches: dict[str, Launch] = {}
    for row in csv.DictReader(lines):
        value = (row["Metric Value"] or "").replace(",", "")
        kernel = row["Kernel Name"].partition("(")[0]
        if kernel in kernels and re.fullmatch(r"[\d.]+", value):  # Or else "n/a".
            launch = launches.setdefault(row["ID"], {"kernel": kernel})
            launch[row["Metric Name"]] = float(value)
    return list(launches.values())


def add_row(visit: Visit, plan: Plan, profiled: list[Launch], simulated: Outcome) -> None:
    counted = {} if simulated.problem else simulated.json["counters"]
    visit.report.record("counters", plan.record | {"ncu": profiled, "simulator": counted})
    if counted:
        sectors = sum(launch["sectors_requested"] for launch in counted["launches"])
        counted = counted | {"sectors_requested": sectors}
    cells = [plan.graph.name]
    for counter, *metrics in COLUMNS.values():
        values = [launch.get(metric) for launch in profiled for metric in metrics]
        total = None if None in values else sum(filter(None, values))
        cells.append(f"{cell(total, ',.0f')} / {cell(counted.get(counter), ',')}")
    visit.report.add(table_row(cells))


def profile(visit: Visit, program: str, deadline: Deadline, plan: Plan) -> Profile:
    job = visit.polywell(f"ncu on {plan.name}", "run", plan.path, "--device=cuda")
    outcome = processes.run(visit.under_tool([program, *FLAGS], job), deadline.turn())
    names = [kernel["name"] for kernel in plan.compiled["kernels"]]
    launches = [] if outcome.problem else parse_launches(outcome.stdout, names)
    if not outcome.problem and len(launches) != len(names):
        outcome.problem = f"profiled {len(launches)} of {len(names)} launches"
    return outcome, launches


def tabulate(
    visit: Visit, plans: list[Plan], profiles: Iterator[Profile], deadline: Deadline
) -> None:
    jobs = [
        visit.polywell(f"Simulating {plan.name}", "run", plan.path, "--device=sim", "--json")
        for plan in plans
    ]
    visit.report.add("Each cell is the GPU's figure, then the simulator's.\n")
    visit.report.add(table_heading(["Graph", *COLUMNS]))
    outcomes = []
    for plan, (profiled, launches), simulated in zip(
        plans, profiles, run_all(jobs, deadline), strict=True
    ):
        if launches:
            add_row(visit, plan, launches, simulated)
        outcomes += [profiled, simulated]
    visit.report.count_passed(outcomes)


def run(visit: Visit, deadline: Deadline) -> None:
    program = visit.find_tool("ncu")
    if program is None:
        visit.report.skip("ncu is not installed")
        return
    if visit.is_rehearsal:
        visit.report.add("A stand-in has its place, and repeats the simulator's figures.")

    plans = compile_plans(visit, ["cuda"], visit.variants[:1], deadline)
    plans = [plan for plan in plans if plan.compiled["kernels"]]
    profile_plan = partial(profile, visit, program, deadline)
    first = [profile_plan(plan) for plan in plans[:1]]
    if first and NO_COUNTERS.search(output := first[0][0].output):
        visit.report.skip("this machine does not let ncu read the counters", output)
        return
    # One at a time, since DRAM's counters see the whole GPU. The cores simulate meanwhile.
    with ThreadPoolExecutor(1) as profiler:
        tabulate(visit, plans, chain(first, profiler.map(profile_plan, plans[1:])), deadline)
