#!/usr/bin/python3 -B
"""Compiles each source of the product by itself, to prove that it has its own includes.

A joined build hides a missing #include wherever an earlier file of the folder has it. This only
checks syntax, and leaves out the agent, which every build without a sanitizer compiles singly.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/unjoined"


def configure(precompiles: bool) -> None:
    """Also builds the precompiled and the generated headers."""
    options = [
        "-DTAILFIN_JOINED=OFF",
        "-DTAILFIN_WERROR=ON",
        "-DCMAKE_BUILD_TYPE=None",
        f"-DCMAKE_DISABLE_PRECOMPILE_HEADERS={not precompiles}",
    ]
    headers = [f"generated/proto/{schema.stem}.pb.h" for schema in ROOT.glob("proto/*.proto")]
    precompiled = ["tailfin_precompiled", "tailfin_agent_precompiled"]
    for command in (
        ["cmake", "--preset", "release", "-B", str(BUILD), *options],
        ["cmake", "--build", str(BUILD), "--target", *headers, *precompiled],
    ):
        subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)


def compiles(command: str) -> bool:
    words = [*shlex.split(command), "-fsyntax-only"]
    result = subprocess.run(words, cwd=BUILD, stderr=subprocess.PIPE, text=True)
    sys.stderr.write(result.stderr)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", default=["common", "format", "daemon", "tools"])
    parser.add_argument(
        "--no-precompiled",
        action="store_true",
        help="also prove the includes of the standard library, which takes longer",
    )
    arguments = parser.parse_args()
    configure(not arguments.no_precompiled)
    commands = [
        entry["command"]
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if any(Path(entry["file"]).is_relative_to(ROOT / path) for path in arguments.paths)
    ]
    if not commands:
        sys.exit(f"the build has no source in {', '.join(arguments.paths)}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(compiles, commands)).count(False)
    print(f"{len(commands) - failures} of {len(commands)} sources compile by themselves")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
