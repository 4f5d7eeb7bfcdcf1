#!/usr/bin/env python3
"""Runs clang-tidy on every source file of a build that has not already passed unchanged.

Most of clang-tidy's time goes to library headers, so files with the same flags are checked several
to a translation unit. A file that a batch complains of is checked again alone, and only that
verdict counts: two files may well use one private name.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-22"
BATCH_SIZE = 10
STAMPS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "polywell-tidy"


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]

    @functools.cached_property
    def stamp(self) -> Path:
        """Named by all that a verdict depends on, apart from where the checkout is."""
        digest = hashlib.sha256(" ".join((TIDY, *self.flags)).replace(str(ROOT), "").encode())
        for path in [ROOT / ".clang-tidy", *sorted(with_project_headers(self.path))]:
            digest.update(path.read_bytes())
        return STAMPS / digest.hexdigest()


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    names = re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.MULTILINE)
    folders = (path.parent, ROOT, ROOT / "include")
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def with_project_headers(source: Path) -> set[Path]:
    found, pending = set(), [source]
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += direct_includes(path)
    return found


def read_sources(build: Path) -> list[Source]:
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path, words = Path(entry["file"]), shlex.split(entry["command"])
        if path.suffix == ".cpp" and ROOT in path.parents and build not in path.parents:
            sources[path] = Source(path, tuple(words[1 : words.index("-o")]))
    return list(sources.values())


def tidy(path: Path, flags: tuple[str, ...], *options: str) -> str | None:
    """Returns the complaints, or None if there are none."""
    command = [TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", *options, str(path)]
    # Warnings are the compiler's to report.
    command += ["--", *flags, "-w", "-ferror-limit=0"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr if done.returncode else None


def tidy_together(batch: list[Source]) -> str | None:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{source.path}"  // NOLINT\n' for source in batch)
        unit.flush()
        return tidy(Path(unit.name), batch[0].flags, f"--header-filter=^{re.escape(str(ROOT))}/")


def check(batch: list[Source]) -> list[str]:
    """Stamps the files that pass, and returns the complaints about the others."""
    if not batch:
        return []
    complaints = tidy_together(batch) if len(batch) > 1 else tidy(batch[0].path, batch[0].flags)
    if complaints is None:
        for source in batch:
            source.stamp.touch()
        return []
    if len(batch) == 1:
        return [complaints]
    blamed = set(re.findall(r"^(.+?):\d+:\d+: error", complaints, re.MULTILINE))
    alone = [source for source in batch if str(source.path) in blamed] or batch
    others = [source for source in batch if source not in alone]
    return [complaint for source in alone for complaint in check([source])] + check(others)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("only", nargs="*", type=Path, help="check just these files or folders")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()

    wanted = {path.resolve() for path in args.only} or {ROOT}
    sources = [s for s in read_sources(args.build.resolve()) if wanted & {s.path, *s.path.parents}]
    stale = [source for source in sources if not source.stamp.exists()]
    print(f"clang-tidy: checking {len(stale)} of {len(sources)} files", flush=True)

    groups = defaultdict(list)
    for source in stale:
        groups[source.path.parent, source.flags].append(source)
    batches = [
        group[start : start + BATCH_SIZE]
        for group in groups.values()
        for start in range(0, len(group), BATCH_SIZE)
    ]
    STAMPS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = pool.map(check, sorted(batches, key=len, reverse=True))
        complaints = [complaint for result in results for complaint in result]
    print(*complaints, sep="\n", end="")
    return 1 if complaints or not sources else 0


if __name__ == "__main__":
    sys.exit(main())
