#!/usr/bin/python3 -B
"""Records planted incidents and healthy runs, and scores `tailfin explain` on them.

Recording needs root, and a machine that is otherwise quiet.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from suite import first_half, healthy, scoring, second_half
from suite.case import Case
from suite.stage import StageError, Tools, staged

GROUPS = {"first": first_half.CASES, "second": second_half.CASES, "healthy": healthy.CASES}


def absolute(text: str) -> Path:
    return Path(text).absolute()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these cases")
    parser.add_argument("--half", choices=GROUPS, action="append", help="only these; repeatable")
    parser.add_argument("--tailfin", type=absolute, default=shutil.which("tailfin"), metavar="PATH")
    parser.add_argument("--jdk21", type=absolute, default="/usr/lib/jvm/java-21-openjdk-amd64",
                        metavar="FOLDER", help="a JDK in which monitors pin virtual threads")
    parser.add_argument("--postgres", type=absolute, default="/usr/lib/postgresql/15/bin",
                        metavar="FOLDER", help="where PostgreSQL's programs are")
    parser.add_argument("--keep", type=absolute, metavar="FOLDER", help="keep NAME.tfin here")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--record-only", action="store_true", help="do not run explain")
    only.add_argument("--score-only", action="store_true", help="use the recordings of --keep")
    arguments = parser.parse_args()
    if not arguments.tailfin:
        parser.error("tailfin is not on the PATH: give --tailfin")
    if (arguments.record_only or arguments.score_only) and not arguments.keep:
        parser.error("--record-only and --score-only need --keep")
    known = {case.name for group in arguments.half or GROUPS for case in GROUPS[group]}
    if unknown := set(arguments.names) - known:
        parser.error(f"no case {', '.join(sorted(unknown))} among {', '.join(sorted(known))}")
    return arguments


def record(tools: Tools, case: Case, recording: Path) -> None:
    recording.unlink(missing_ok=True)
    with staged(tools, recording) as stage:
        case.play(stage)


def run(arguments: argparse.Namespace, scratch: Path) -> bool:
    tools = Tools(arguments.tailfin, arguments.jdk21, arguments.postgres, scratch)
    folder = arguments.keep or scratch
    folder.mkdir(parents=True, exist_ok=True)
    results: dict[str, list[scoring.Result]] = {}
    errors = 0
    for group in arguments.half or GROUPS:
        for case in GROUPS[group]:
            if arguments.names and case.name not in arguments.names:
                continue
            recording = folder / f"{case.name}.tfin"
            try:
                if not arguments.score_only:
                    record(tools, case, recording)
                if arguments.record_only:
                    print(f"{case.name:24}recorded", flush=True)
                    continue
                result = scoring.explain(tools.tailfin, case, recording)
            except (StageError, OSError, subprocess.SubprocessError) as error:
                print(f"{case.name:24}error: {error}", flush=True)
                errors += 1
                continue
            print(result.describe(), flush=True)
            results.setdefault(group, []).append(result)
    for group, members in results.items():
        print(f"{group}: {scoring.score(members)}")
    if errors:
        print(f"cases that could not be run: {errors}")
    return not errors and scoring.passes([r for members in results.values() for r in members])


def main() -> int:
    arguments = parse_arguments()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with tempfile.TemporaryDirectory(prefix="incidents-") as scratch:
        return 0 if run(arguments, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
