"""Reads the options, tries each case in each mode, and prints the table."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .checks import Verdict, judge, last_words
from .model import USER, Case, Environment, Mode, find_cases, select_modes
from .stage import Stage, Trial

interrupted = threading.Event()


def parse_options() -> tuple[argparse.Namespace, list[Case], list[Mode]]:
    parser = argparse.ArgumentParser(
        prog="tests/differential/run.sh", allow_abbrev=False,
        description="Runs real programs plain and recorded, and fails on any difference.")
    add = parser.add_argument
    add("--quick", action="store_true", help="only the programs that CI runs")
    add("--prefix", type=Path, metavar="INSTALL", help="test this install, and not the build")
    add("--only", metavar="NAMES", help="only these programs, between commas")
    add("--modes", default="", metavar="WORDS",
        help="between commas: environments (root, user, denied, root-denied) and methods (run, "
             "attach, plain); the default is root,user,denied,run,attach")
    add("--conda", action="store_true", help="also the programs that micromamba installs")
    add("--jobs", type=int, default=os.cpu_count(), metavar="N", help="programs at a time")
    add("--timeout", type=int, default=60, metavar="SECONDS", help="for each trial (default 60)")
    add("--keep", action="store_true", help="keep the outputs and recordings of failed programs")
    add("--list", action="store_true", help="list the programs in order, and run none")
    options = parser.parse_args()

    cases = find_cases()
    if options.only is not None:
        names = set(options.only.split(","))
        if unknown := names - {case.name for case in cases}:
            parser.error(f"no program is named '{min(unknown)}'; --list shows the names")
        cases = [case for case in cases if case.name in names]
    elif not options.conda:
        cases = [case for case in cases if "conda" not in case.tags]
    if options.quick:
        cases = [case for case in cases if "quick" in case.tags]
    try:
        modes = select_modes([word for word in options.modes.split(",") if word])
    except ValueError as error:
        parser.error(f"--modes: {error}")
    if os.geteuid() != 0 and any(mode.environment.is_root for mode in modes):
        print("The modes that need root are left out, since you are not root.")
        modes = [mode for mode in modes if not mode.environment.is_root]
    if not cases or not modes:
        parser.error("these options leave nothing to run")
    if options.jobs < 1 or options.timeout < 1:
        parser.error("--jobs and --timeout need a number above 0")
    if options.prefix:
        options.prefix = options.prefix.resolve()
        if not (options.prefix / "bin/tailfin").exists():
            parser.error(f"--prefix: {options.prefix} has no bin/tailfin")
    return options, cases, modes


def cannot_run(what: str, trial: Trial) -> Verdict:
    return Verdict("CANNOT RUN", (f"{what}: {trial.problems[0]}", *last_words(trial)))


def try_case(stage: Stage, case: Case, modes: list[Mode]) -> list[Verdict]:
    prepared = stage.run(case, USER, "prepare", "prepared")
    if prepared.problems:
        return [cannot_run("preparing it failed", prepared)] * len(modes)
    verdicts = []
    plain_trials: dict[Environment, Trial] = {}
    for mode in modes:
        if interrupted.is_set():
            break
        environment = mode.environment
        if environment not in plain_trials:
            plain_trials[environment] = stage.run(case, environment, "plain", environment.name)
        plain = plain_trials[environment]
        if plain.problems:
            verdicts.append(cannot_run("it fails without Tailfin", plain))
        else:
            trial = stage.run(case, environment, mode.method, f"{environment.name}-{mode.method}")
            verdicts.append(judge(plain, trial, mode, stage.tailfin))
    return verdicts


def print_row(first: str, cells: list[str], modes: list[Mode], last: str) -> None:
    padded = (cell.ljust(max(len(str(mode)), 11)) for cell, mode in zip(cells, modes))
    print(first.ljust(24), *padded, last.rjust(7), flush=True)


def try_all(stage: Stage, cases: list[Case], modes: list[Mode], jobs: int) -> int:
    """Prints the table and the reasons, and returns the number of trials that failed."""
    def timed(case: Case) -> tuple[list[Verdict], float]:
        began = time.monotonic()
        return try_case(stage, case, modes), time.monotonic() - began

    failures: list[tuple[Case, Mode, Verdict]] = []
    print_row("program", [str(mode) for mode in modes], modes, "seconds")
    with ThreadPoolExecutor(jobs) as pool:
        try:
            for case, (verdicts, seconds) in zip(cases, pool.map(timed, cases)):
                words = [verdict.word for verdict in verdicts]
                print_row(case.file_name.removesuffix(".sh"), words, modes, f"{seconds:.0f}")
                failures += [(case, mode, verdict) for mode, verdict in zip(modes, verdicts)
                             if not verdict.has_passed]
                if all(verdict.has_passed for verdict in verdicts):
                    shutil.rmtree(stage.folder / case.name, ignore_errors=True)
        except BaseException:
            interrupted.set()
            pool.shutdown(cancel_futures=True)
            raise
    explained = None
    for case, mode, verdict in failures:
        if explained == (case, verdict):
            print(f"{case.name}, {mode}: the same")
            continue
        explained = (case, verdict)
        print(f"\n{case.name}, {mode}: ", end="")
        print("\n  ".join(reason[:240] for reason in verdict.reasons))
    return len(failures)


def main() -> int:
    options, cases, modes = parse_options()
    if options.list:
        for case in cases:
            print(case.name, *sorted(f"({tag})" for tag in case.tags))
        return 0
    os.umask(0o022)
    # TMPDIR may be too deep for the path of a Unix socket, or closed to the ordinary user.
    folder = Path(tempfile.mkdtemp(prefix="differential.", dir="/tmp"))
    try:
        stage = Stage(folder, options.prefix, options.timeout)
        if not options.prefix:
            stage.install_build()
        if any("conda" in case.tags for case in cases):
            stage.install_conda_python()
        failed = try_all(stage, cases, modes, options.jobs)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"The suite cannot run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        if options.keep:
            print(f"\nThe trials of the programs that failed are in {folder}")
        else:
            shutil.rmtree(folder, ignore_errors=True)
    print(f"\n{len(cases) * len(modes) - failed} passed, {failed} failed")
    return 1 if failed else 0


sys.exit(main())
