"""Holds the findings of `tailfin explain` against what was planted."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .case import Case

FIRST_PERCENT = 90
WORST_RANK = 3


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: str
    summary: str
    methods: list[str]

    def is_cause_of(self, case: Case) -> bool:
        return self.kind in case.kinds and (
            case.method is None or any(case.method in method for method in self.methods))


@dataclass(frozen=True)
class Result:
    case: Case
    findings: list[Finding]

    @property
    def rank(self) -> int | None:
        return next((rank for rank, finding in enumerate(self.findings, 1)
                     if finding.is_cause_of(self.case)), None)

    @property
    def is_near_top(self) -> bool:
        return self.rank is not None and self.rank <= WORST_RANK

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "problem"]

    def describe(self) -> str:
        """The verdict, and under a poor one the findings that led to it."""
        if self.case.kinds:
            verdict = f"rank {self.rank}" if self.rank else "not found"
            shown = [] if self.rank == 1 else self.findings[:WORST_RANK]
        else:
            verdict = "false alarm" if self.problems else "no problem"
            shown = self.problems
        return f"{self.case.name:24}{verdict}" + "".join(
            f"\n    {f.severity} {f.kind} {f.methods}: {f.summary}" for f in shown)


def explain(tailfin: Path, case: Case, recording: Path) -> Result:
    output = subprocess.check_output([tailfin, "explain", recording, "--json"], timeout=60)
    return Result(case, [Finding(f["kind"], f["severity"], f["summary"], f.get("methods", []))
                         for f in json.loads(output)])


def score(results: list[Result]) -> str:
    """One line for results that are all of incidents or all healthy."""
    total = len(results)
    if not results[0].case.kinds:
        return f"no problem in {sum(not r.problems for r in results)} of {total}"
    return (f"first in {sum(r.rank == 1 for r in results)} of {total}, "
            f"within the first {WORST_RANK} in {sum(r.is_near_top for r in results)}")


def passes(results: list[Result]) -> bool:
    incidents = [r for r in results if r.case.kinds]
    return (100 * sum(r.rank == 1 for r in incidents) >= FIRST_PERCENT * len(incidents)
            and all(r.is_near_top for r in incidents)
            and not any(r.problems for r in results if not r.case.kinds))
