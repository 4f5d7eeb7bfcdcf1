"""compute-sanitizer, on one small graph for each way in which threads and blocks work together."""

from itertools import chain, product

from graph_file import GraphFile, Sizes

from kit import processes
from kit.processes import Deadline, run_all
from kit.visit import Visit

TOOLS = ("memcheck", "racecheck", "synccheck")


def sample(visit: Visit, deadline: Deadline) -> dict[str, tuple[GraphFile, Sizes]]:
    """Of the sizes at which the graphs are tested, those that bring a new kind of kernel."""
    graphs = [graph for graph in visit.graphs if graph.refusal is None]
    cases = {
        " ".join([graph.name, *(f"{name}={size}" for name, size in sizes.items())]): (graph, sizes)
        for graph in graphs
        for sizes in graph.check_sizes
    }
    jobs = [
        visit.polywell(name, "explain", graph.path, "--device=cuda", "--json", sizes=sizes)
        for name, (graph, sizes) in cases.items()
    ]
    explained = [(each.name, each.json) for each in visit.report.passed(run_all(jobs, deadline))]
    chosen = {}
    # The largest has the most warps and blocks to race.
    for name, plan in sorted(explained, key=lambda case: case[1]["floor_bytes"]):
        for kernel in plan["kernels"]:
            chosen[kernel["scheduler"], kernel["cluster"] > 1, kernel["cooperative"]] = name
    visit.report.add(f"The strategies: {', '.join(sorted({kind[0] for kind in chosen}))}.")
    return {name: cases[name] for name in chosen.values()}


def run(visit: Visit, deadline: Deadline) -> None:
    report = visit.report
    program = visit.find_tool("compute-sanitizer")
    if program is None:
        report.skip("compute-sanitizer is not installed")
        return
    if visit.is_rehearsal:
        report.add("A stand-in has its place, over the simulator's own checks.")

    jobs = []
    for tool, (name, (graph, sizes)) in product(TOOLS, sample(visit, deadline).items()):
        words = ["run", str(graph.path), "--device=cuda", *graph.check_flags]
        job = visit.polywell(f"{tool} on {name}", *words, sizes=sizes)
        jobs.append(visit.under_tool([program, f"--tool={tool}", "--error-exitcode=1"], job))
    first = [processes.run(job, deadline.turn()) for job in jobs[:1]]
    if any("Device not supported" in outcome.output for outcome in first):
        report.skip("compute-sanitizer does not support this machine", first[0].output)
        return
    passed = report.count_passed(chain(first, run_all(jobs[1:], deadline)))
    report.add(f"{passed} of {len(jobs)} runs passed.")
