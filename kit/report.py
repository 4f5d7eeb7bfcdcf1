"""Three files that grow with the run, so that one that is cut short leaves what it had."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kit.processes import OUT_OF_TIME, Outcome

# A stage's failures beyond these, and the start of a long output, are only in the log.
SHOWN_FAILURES, SHOWN_CHARACTERS = 8, 2500
LOGGED_CHARACTERS, MOST_LOG_BYTES = 50_000, 12 << 20


class Report:
    def __init__(self, path: Path, is_rehearsal: bool) -> None:
        stem = path.stem if path.suffix == ".md" else path.name
        self._markdown = path
        self._json, self._log = (path.with_name(stem + end) for end in (".json", ".log"))
        self._data: dict[str, Any] = {"rehearsal": is_rehearsal, "stages": {}}
        self._stage: dict[str, Any] = {}
        self._outputs_shown: set[str] = set()
        path.parent.mkdir(parents=True, exist_ok=True)
        for file in (self._markdown, self._log):
            file.write_text("")
        self._save()
        if is_rehearsal:
            self.add("# A rehearsal\n\nNo GPU took part. The times are a CPU's.")
        else:
            self.add("# Polywell on a GPU")

    @property
    def is_clean(self) -> bool:
        return not any(stage["failures"] for stage in self._data["stages"].values())

    @contextmanager
    def stage(self, name: str, title: str) -> Iterator[None]:
        start = time.monotonic()
        self._stage = {"status": "unfinished", "failures": [], "skips": []}
        self._data["stages"][name] = self._stage
        self._save()
        self.add(f"\n## {title}\n")
        yield
        failures, skips = self._stage["failures"], self._stage["skips"]
        if len(failures) > SHOWN_FAILURES:
            self.add(f"\n{len(failures) - SHOWN_FAILURES} more failures are in {self._log.name}.")
        status = "failed" if failures else "skipped some" if skips else "passed"
        self._stage.update(status=status, seconds=round(time.monotonic() - start, 1))
        self._save()

    def add(self, text: str) -> None:
        with self._markdown.open("a", encoding="utf-8") as file:
            print(text, file=file)
        with suppress(OSError):  # The files outlive a closed terminal or pipe.
            print(text, flush=True)

    def record(self, kind: str, entry: dict[str, Any]) -> None:
        """Adds to the JSON's list of that kind."""
        self._data.setdefault(kind, []).append(entry)
        self._save()

    def fail(self, what: str, output: str = "") -> None:
        self._stage["failures"].append(what)
        self._tell(f"FAILED: {what}", output, len(self._stage["failures"]) <= SHOWN_FAILURES)

    def skip(self, what: str, output: str = "") -> None:
        """For what the machine lacks, which is no fault of Polywell's."""
        self._stage["skips"].append(what)
        self._tell(f"Skipped: {what}", output, is_shown=True)

    def passed(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        """Those that ended well. The others are reported."""
        unreached = []
        for outcome in outcomes:
            if outcome.problem is None:
                yield outcome
            elif outcome.problem == OUT_OF_TIME and not outcome.output:
                unreached.append(outcome.name)
            else:
                self.fail(f"{outcome.name} {outcome.problem}", outcome.output)
        if unreached:
            self.fail(f"{len(unreached)} runs {OUT_OF_TIME}", ", ".join(unreached))

    def count_passed(self, outcomes: Iterable[Outcome]) -> int:
        return sum(1 for _ in self.passed(outcomes))

    def conclude(self) -> None:
        self.add("\n## Summary\n\n| Stage | Result | Failures | Seconds |\n|---|---|--:|--:|")
        for name, stage in self._data["stages"].items():
            cells = (name, stage["status"], len(stage["failures"]), stage.get("seconds", ""))
            self.add(table_row(cells))
        self.add(f"\nThe figures are in {self._json.name}, and whole outputs in {self._log.name}.")

    def _tell(self, what: str, output: str, is_shown: bool) -> None:
        if self._log.stat().st_size < MOST_LOG_BYTES:
            with self._log.open("a", encoding="utf-8") as file:
                print(f"==== {what}\n{output[-LOGGED_CHARACTERS:]}\n", file=file)
        self._save()
        if not is_shown:
            return
        if output in self._outputs_shown:
            self.add(f"\n{what}, with the same output as before\n")
        elif output:
            self._outputs_shown.add(output)
            self.add(f"\n{what}\n```\n{output.strip()[-SHOWN_CHARACTERS:]}\n```\n")
        else:
            self.add(f"\n{what}\n")

    def _save(self) -> None:
        draft = self._json.with_suffix(".tmp")
        draft.write_text(json.dumps(self._data, indent=1))
        draft.replace(self._json)


def table_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(str(cell) for cell in cells)} |"


def table_heading(titles: list[str]) -> str:
    return f"{table_row(titles)}\n|---|{'--:|' * (len(titles) - 1)}"
