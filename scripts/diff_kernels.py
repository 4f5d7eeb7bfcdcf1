#!/usr/bin/env python3
"""Shows how the kernels of two builds differ, over every benchmark graph and several targets.

    scripts/diff_kernels.py ../before/build/bin/polywell build/bin/polywell

A change that only moves or renames code must print no difference. Exits with 1 if there is one.
"""

import argparse
import difflib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent.parent / "benchmarks"
TARGETS = ["sm_75", "sm_80", "sm_90", "cpu"]


def kernels_of(polywell: str, graph: Path, target: str) -> dict[str, str]:
    """The generated source of each kernel, by file name."""
    is_cpu = target == "cpu"
    flags = ["--device=cpu"] if is_cpu else ["--device=sim", f"--arch={target}"]
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "POLYWELL_DUMP": "llvm" if is_cpu else "cuda",
            "POLYWELL_DUMP_DIR": folder,
            "POLYWELL_CACHE_DIR": f"{folder}/cache",
        }
        done = subprocess.run(
            [polywell, "explain", graph, *flags],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            check=False,
        )
        kernels = {path.name: path.read_text() for path in Path(folder).glob("*.*")}
    if done.returncode != 0 or not kernels:
        sys.exit(f"{polywell} gave no kernel for {graph} on {target}: {done.stderr.strip()}")
    return kernels


def differences(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return [
        line
        for name in sorted(before | after)
        for line in difflib.unified_diff(
            before.get(name, "").splitlines(keepends=True),
            after.get(name, "").splitlines(keepends=True),
            f"before/{name}",
            f"after/{name}",
        )
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("before", help="the polywell command of one build")
    parser.add_argument("after", help="that of the other")
    parser.add_argument("graphs", nargs="*", type=Path, help="by default, all under benchmarks/")
    parser.add_argument("--target", action="append", help=f"by default, {', '.join(TARGETS)}")
    parser.add_argument("--brief", action="store_true", help="name what differs, without the diff")
    args = parser.parse_args()

    graphs = args.graphs or sorted(BENCHMARKS.rglob("*.pw"))
    cases = [(graph, target) for graph in graphs for target in args.target or TARGETS]
    changed = 0
    for graph, target in cases:
        lines = differences(*(kernels_of(cli, graph, target) for cli in (args.before, args.after)))
        if lines:
            changed += 1
            print(f"{graph.stem} differs on {target}", flush=True)
            sys.stdout.writelines([] if args.brief else lines)
    print(f"{changed} of {len(cases)} differ")
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
