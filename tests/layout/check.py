#!/usr/bin/python3 -B
"""Checks that the folders of the source tree use each other only as rules.py allows.

It reads every #include. Given a build, it also reads the symbols that each object needs, which
finds a function that one folder declares and another defines.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from rules import MAY_USE, Use, find_cycles, judge_folder, judge_outside_header, judge_use

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"]+)[>"]', re.MULTILINE)
SUFFIXES = (".c", ".h", ".cpp", ".hpp")
TOP_FOLDERS = {folder.split("/")[0] for folders in MAY_USE for folder in folders}


def list_sources(root: Path) -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=root, text=True).split("\0")
    return sorted(name for name in names if name.endswith(SUFFIXES) and (root / name).is_file())


def folder_of_header(root: Path, includer: str, header: str) -> str | None:
    """Gives None for a header from outside the project."""
    for base in (includer, "", "agent/include"):
        path = os.path.normpath(os.path.join(base, header))
        # A generated header has a template, or is in a folder of the project by its name.
        is_generated = (root / f"{path}.in").is_file() or (
            base == "" and path.split("/")[0] in TOP_FOLDERS
        )
        if is_generated or (root / path).is_file():
            return os.path.dirname(path)
    return None


def judge_all(uses: list[Use]) -> Iterator[str]:
    for use in uses:
        if rule := judge_use(use):
            yield f"{use.evidence}: {rule}"
    for cycle in find_cycles(uses):
        folders = " -> ".join([use.user for use in cycle] + [cycle[0].user])
        yield f"a cycle, {folders}:" + "".join(f"\n  {use.evidence}" for use in cycle)


def read_includes(root: Path, findings: list[str]) -> list[Use]:
    sources = list_sources(root)
    if not sources:
        sys.exit(f"{root} has no sources")
    for folder in sorted({os.path.dirname(source) for source in sources}):
        if problem := judge_folder(folder):
            findings.append(f"{folder}/ has sources, but {problem}")
    uses = []
    for source in sources:
        folder = os.path.dirname(source)
        for header in INCLUDE.findall((root / source).read_text(errors="replace")):
            evidence = f"{source} includes {header}"
            if (used := folder_of_header(root, folder, header)) is not None:
                uses.append(Use(folder, used, evidence))
            elif rule := judge_outside_header(folder, header):
                findings.append(f"{evidence}: {rule}")
    return uses


def list_objects(build: Path) -> list[str]:
    """Gives the product's objects. Each is below the folder of its target, in CMakeFiles."""
    objects = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        path = words[words.index("-o") + 1]
        is_product = path.split("/")[0] in TOP_FOLDERS - {"tests"}
        if is_product and path.endswith(".o") and (build / path).is_file():
            objects.append(path)
    if not objects:
        sys.exit(f"{build} has no objects; build it first")
    return objects


def read_symbols(build: Path) -> list[Use]:
    command = ["nm", "--print-file-name", "--extern-only", "--demangle", *list_objects(build)]
    homes: dict[str, str] = {}
    needs = []
    for line in subprocess.check_output(command, cwd=build, text=True).splitlines():
        # Other names are libc's and the C++ runtime's, even where the agent defines them too.
        found = re.fullmatch(r"(.+?)/CMakeFiles/(\S+):[0-9a-f ]{16} (\w) (.*tailfin.*)", line)
        if found is None:
            continue
        folder, unit, kind, symbol = found.groups()
        if kind == "U":
            needs.append((folder, os.path.basename(unit), symbol))
        elif kind in "BDRT":
            homes[symbol] = folder
    return [
        Use(folder, homes[symbol], f"{folder}/{unit} needs {symbol} of {homes[symbol]}")
        for folder, unit, symbol in needs
        if symbol in homes
    ]


def check(root: Path, build: Path | None) -> list[str]:
    findings: list[str] = []
    uses = read_includes(root, findings)
    if build is not None:
        uses += read_symbols(build)
    return findings + list(judge_all(uses))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[2])
    parser.add_argument("--build", type=Path, help="a finished build of these sources")
    arguments = parser.parse_args()
    findings = check(arguments.root, arguments.build)
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
