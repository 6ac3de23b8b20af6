"""Decides whether a trial did what the plain one did, and whether it was really recorded."""

import difflib
import fnmatch
import json
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from .model import Mode
from .stage import Trial

# A busy process works for 150 ms or more, so a recorder that sees under a third of that is broken.
LEAST_CPU_MS = 50
REFUSED = "3"  # The status of `tailfin attach` for an operation that failed.

# The CLI's line may follow one that the program has left unfinished.
CLI_LINE = re.compile(rb"tailfin: .*\n")
JVM_NOTICE = re.compile(
    rb"^WARNING: (A JVM TI agent has been loaded dynamically|If a serviceability tool is"
    rb"|Dynamic loading of agents will be).*\n", re.MULTILINE)

CPU_BY_STACK = """
  SELECT (SELECT group_concat(program, '/') FROM processes WHERE processes.pid = sample.pid)
           AS names,
         (SELECT group_concat(method, char(10)) FROM frames WHERE frames.stack = sample.stack)
           AS functions,
         sum(cpuTime) / 1e6 AS ms
  FROM jdk.ExecutionSample AS sample GROUP BY sample.pid, sample.stack"""


@dataclass(frozen=True)
class Verdict:
    """A word for the table, and for a failure the lines that explain it."""

    word: str
    reasons: tuple[str, ...] = ()

    @property
    def has_passed(self) -> bool:
        return not self.reasons


@dataclass(frozen=True)
class Stack:
    """The CPU time of one process under one stack, whose leaf comes first."""

    process_names: list[str]
    functions: list[str]
    ms: float


def last_words(trial: Trial) -> list[str]:
    """The end of what a failed trial has printed, which usually has the cause."""
    names = ("stdout", "stderr", "case-stderr")
    return [f"  {name}: {line}"
            for name in names for line in trial.lines(f"work/result/{name}")[-4:]]


def read_results(trial: Trial, method: str) -> dict[str, bytes]:
    folder = trial.folder / "work/result"
    results = {str(path.relative_to(folder)): path.read_bytes()
               for path in folder.rglob("*") if path.is_file()}
    # Only `run` shares the program's standard error, and only `attach` loads an agent late.
    allowed = {"run": CLI_LINE, "attach": JVM_NOTICE}.get(method)
    if allowed and "stderr" in results:
        results["stderr"] = allowed.sub(b"", results["stderr"])
    return results


def differences(plain: Trial, trial: Trial, method: str) -> list[str]:
    expected, actual = read_results(plain, "plain"), read_results(trial, method)
    reasons = []
    for name in sorted(expected.keys() | actual.keys()):
        if name not in expected or name not in actual:
            reasons.append(f"{name} is {'missing' if name in expected else 'new'}")
        elif expected[name] != actual[name]:
            reasons.append(f"{name} differs")
            if b"\0" not in expected[name] + actual[name]:
                old, new = (each[name].decode(errors="replace").splitlines()
                            for each in (expected, actual))
                changes = difflib.unified_diff(old, new, n=0, lineterm="")
                reasons += [f"  {line}" for line in islice(changes, 3, 11)]
    return reasons


def judge_recording(trial: Trial, mode: Mode, tailfin: Path) -> Verdict:
    def ask(verb: str, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([tailfin, verb, trial.folder / "recording.tfin", *words],
                              capture_output=True, text=True, errors="replace")

    verified = ask("verify")
    if verified.returncode != 0:
        return Verdict("DAMAGED", ("the recording does not verify",
                                   *(verified.stdout + verified.stderr).splitlines()))
    busy = trial.lines("busy")
    if not busy:
        return Verdict("CANNOT RUN", ("the case names no busy process",))
    answer = ask("query", CPU_BY_STACK, "--json")
    if answer.returncode != 0:
        return Verdict("NO SAMPLES", (answer.stderr.split(";")[0].strip(),))
    stacks = [Stack((row["names"] or "").split("/"), (row["functions"] or "").splitlines(),
                    row["ms"] or 0) for row in json.loads(answer.stdout)]
    counts_unsampled = may_go_unsampled(trial, mode)
    ms, line = min((time_of(stacks, line, counts_unsampled), line) for line in busy)
    if ms < LEAST_CPU_MS:
        found: Counter[str] = Counter()
        for stack in stacks:
            found[" ".join(stack.process_names[-1:] + stack.functions[:1])] += round(stack.ms)
        return Verdict("NO SAMPLES", (f"'{line.strip()}' has {ms:.0f} ms; the recording has",
                                      *(f"{ms} ms: {top}" for top, ms in found.most_common(6))))
    return Verdict(f"ok {ms:.0f}ms")


def time_of(stacks: list[Stack], busy_line: str, counts_unsampled: bool) -> float:
    process, function = busy_line.split(" ", 1)

    def counts(stack: Stack) -> bool:
        if stack.functions[:1] == ["[not sampled]"]:
            return counts_unsampled
        return not function or any(fnmatch.filter(stack.functions, pattern)
                                   for pattern in function.split("|"))

    return sum(stack.ms for stack in stacks
               if fnmatch.filter(stack.process_names, process) and counts(stack))


def may_go_unsampled(trial: Trial, mode: Mode) -> bool:
    return not mode.environment.has_perf and (trial.folder / "outside-only").exists()


def judge(plain: Trial, trial: Trial, mode: Mode, tailfin: Path) -> Verdict:
    if trial.problems:
        return Verdict("BROKE", (*trial.problems, *last_words(trial)))
    if reasons := differences(plain, trial, mode.method):
        return Verdict("DIFFERS", tuple(reasons))
    if mode.method == "plain":
        return Verdict("ok")
    statuses = set(trial.lines("attach.status"))
    if REFUSED in statuses and statuses <= {"0", REFUSED} and may_go_unsampled(trial, mode):
        return Verdict("ok, refused")
    if mode.method == "attach" and statuses != {"0"}:
        return Verdict("NO ATTACH", ("attach failed", *trial.lines("attach.log")))
    return judge_recording(trial, mode, tailfin)
