"""Checks every plan that will be timed, at its full size.

Eager PyTorch on the same device takes moments. The reference evaluator can take minutes, and gets
what PyTorch cannot judge: random numbers, ops that it lacks, or everything if it is not there.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from kit.plans import Plan, compile_plans
from kit.processes import OUT_OF_TIME, Deadline, Outcome, run_all
from kit.visit import Visit

EAGER, REFERENCE = "eager PyTorch", "the reference evaluator"


def ask_about(
    visit: Visit, plan: Plan, name: str, deadline: Deadline, /, **request: Any
) -> Outcome:
    # PyTorch cannot allocate on the simulator, but the device "sim" takes host memory.
    device = "sim" if visit.is_rehearsal and plan.device == "cuda" else plan.device
    subject = {"graph": plan.graph.path, "sizes": plan.sizes, "device": device}
    return visit.torch.ask(name, subject | request, deadline)


def conclude(visit: Visit, plan: Plan, judge: str, kernels: Any, problems: list[str]) -> None:
    plan.is_right, plan.kernels = not problems, kernels
    verdict = {"against": judge, "passed": plan.is_right, "problems": problems, "kernels": kernels}
    visit.report.record("checks", plan.record | verdict)
    if problems:
        visit.report.fail(f"{plan.name} differs from {judge}", "\n".join(problems))


def check_against_eager(visit: Visit, plans: list[Plan], deadline: Deadline) -> Iterator[Outcome]:
    for _, group in groupby(plans, lambda plan: (plan.graph, plan.device)):
        variants = list(group)
        name = f"Eager PyTorch on {variants[0].graph.name}"
        eager = ask_about(visit, variants[0], name, deadline, action="evaluate")
        if eager.problem and deadline.seconds_left:
            visit.report.skip(f"{name} {eager.problem}, so {REFERENCE} is used", eager.stderr)
        if eager.problem or not eager.json["has_results"]:
            continue
        for plan in variants:
            outcome = ask_about(visit, plan, plan.name, deadline, action="check", plan=plan.path)
            if outcome.problem is None:
                conclude(visit, plan, EAGER, outcome.json["kernels"], outcome.json["problems"])
            yield outcome


def check_against_reference(
    visit: Visit, plans: list[Plan], deadline: Deadline
) -> Iterator[Outcome]:
    jobs = []
    for plan in plans:
        flags = [f"--device={plan.device}", "--json", *plan.graph.check_flags]
        jobs.append(visit.polywell(plan.name, "run", plan.path, *flags))
    for plan, outcome in zip(plans, run_all(jobs, deadline), strict=True):
        if outcome.problem == OUT_OF_TIME or not outcome.stdout:
            yield outcome
            continue
        problems = [outcome.stderr.strip() or outcome.problem] if outcome.problem else []
        conclude(visit, plan, REFERENCE, outcome.json["kernels"], problems)
        yield Outcome(outcome.name, None)


def check_refusals(visit: Visit, deadline: Deadline) -> None:
    graphs = [graph for graph in visit.graphs if graph.refusal is not None]
    jobs = [visit.polywell(graph.name, "run", graph.path, "--device=cuda") for graph in graphs]
    for graph, outcome in zip(graphs, run_all(jobs, deadline), strict=True):
        message = outcome.stderr.replace(str(graph.path), "")
        has_words = all(word in message for word in graph.refusal or [])
        if outcome.problem == "failed with status 1" and has_words:
            visit.report.add(f"{graph.name} is refused, as it should be.")
        else:
            visit.report.fail(f"{graph.name} was not refused as it should be", outcome.output)


def run(visit: Visit, deadline: Deadline) -> None:
    report = visit.report
    devices = dict.fromkeys(["cuda", visit.timed_device])
    plans = visit.plans = compile_plans(visit, list(devices), visit.variants, deadline)
    check_refusals(visit, deadline)

    started = visit.torch.start(deadline.turn()) if plans and deadline.seconds_left else None
    visit.has_torch = started is not None and started.problem is None
    if visit.has_torch:
        report.count_passed(check_against_eager(visit, plans, deadline))
    elif started:
        report.skip(f"PyTorch {started.problem}, so {REFERENCE} checks alone", started.stderr)
    by_eager = sum(plan.is_right for plan in plans)

    # The usual choices first, in case time runs out.
    rest = sorted((plan for plan in plans if plan.kernels is None), key=lambda plan: plan.variants)
    report.count_passed(check_against_reference(visit, rest, deadline))
    right = sum(plan.is_right for plan in plans)
    report.add(
        f"{right} of {len(plans)} distinct plans of {len({plan.graph for plan in plans})} graphs "
        f"are right: {by_eager} by {EAGER}, and {right - by_eager} by {REFERENCE}."
    )
