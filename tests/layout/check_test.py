#!/usr/bin/python3 -B
"""Plants a violation of each kind in a small tree, and expects check.py to fail on it."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).with_name("check.py")

# Each folder has one header, which includes those of the folders listed.
SOUND_TREE: dict[str, list[str]] = {
    "common/base": [],
    "common/retention": ["common/base", "common/settings", "proto"],
    "common/settings": [],
    "common/walk/native": [],
    "common/process/sandbox": [],
    "format/wire": ["common/settings"],
    "format/model": ["common/base"],
    "format/tfin": ["format/model", "proto"],
    "agent/platform": [],
    "agent/core": ["agent/platform", "format/wire"],
    "agent/native": ["common/walk/native"],
    "agent/patch": [],
    "agent/jvm/vm": ["agent/core"],
    "agent/jvm/instrument": [],
    "agent/jvm/features/heap": ["agent/jvm/vm"],
    "agent/jvm/features/trace": ["agent/jvm/features/trace/parts"],
    "agent/jvm/features/trace/parts": [],
    "agent": ["agent/jvm/features/heap", "agent/patch"],
    "daemon/runtime": ["common/base"],
    "daemon/store": ["format/tfin"],
    "daemon/ingest": ["daemon/runtime"],
    "daemon/features/leaks": ["daemon/ingest"],
    "daemon/features/calls": [],
    "daemon/control": ["daemon/features/leaks"],
    "daemon": ["daemon/control"],
    "tools/analysis": ["format/model"],
    "tools/cli": ["tools/analysis"],
    "tests/support": ["daemon/store"],
}

# A folder, what it is made to include, and words of the rule that this breaks.
VIOLATIONS = [
    ("tools/analysis", '"tools/cli/a.hpp"', "a cycle"),
    ("common/settings", '"format/wire/a.hpp"', "a cycle"),
    ("common/base", '"format/wire/a.hpp"', "common/base may use only common, proto"),
    ("format/model", '"daemon/runtime/a.hpp"', "format/model may use only"),
    ("format/wire", '"common/base/a.hpp"', "format/wire may use only"),
    ("common/settings", '"proto/a.pb.h"', "common/settings may use only"),
    ("common/walk/native", "<fmt/format.h>", "only the standard library"),
    ("common/process/sandbox", "<zstd.h>", "only the standard library"),
    ("agent/core", "<jvmti.h>", "only the standard library"),
    ("agent/core", '"common/base/a.hpp"', "agent/core may use only"),
    ("agent/core", '"agent/native/a.hpp"', "lower layer"),
    ("agent/jvm/vm", '"agent/jvm/instrument/a.hpp"', "lower layer"),
    ("agent/jvm/vm", '"agent/patch/a.hpp"', "may know no feature"),
    ("agent/jvm/instrument", '"agent/jvm/features/trace/a.hpp"', "may know no feature"),
    ("agent/jvm/features/heap", '"agent/jvm/features/trace/parts/a.hpp"', "no other feature"),
    ("daemon/runtime", '"daemon/store/a.hpp"', "lower layer"),
    ("daemon/store", '"daemon/ingest/a.hpp"', "lower layer"),
    ("daemon/store", '"../ingest/a.hpp"', "lower layer"),
    ("daemon/ingest", '"daemon/features/calls/a.hpp"', "may know no feature"),
    ("daemon/features/calls", "<daemon/features/leaks/a.hpp>", "no other feature"),
    ("daemon/features/calls", '"daemon/control/a.hpp"', "lower layer"),
    ("daemon/store", '"tools/analysis/a.hpp"', "daemon/store may use only"),
    ("daemon/store", '"agent/platform/a.hpp"', "daemon/store may use only"),
    ("daemon/control", '"tests/support/a.hpp"', "daemon/control may use only"),
    ("tools/cli", '"daemon/runtime/a.hpp"', "tools/cli may use only"),
    ("daemon/misc", "<string>", "in no layer"),
    ("daemon/features", "<string>", "in no layer"),
    ("misc", "<string>", "no rule"),
]


class CheckTest(unittest.TestCase):
    def setUp(self) -> None:
        self.root = self.make_folder()
        subprocess.run(["git", "init", "--quiet", self.root], check=True)
        for folder, used in SOUND_TREE.items():
            headers = ["<string>", "<unistd.h>", *(f'"{other}/a.hpp"' for other in used)]
            self.write(f"{folder}/a.hpp", "".join(f"#include {name}\n" for name in headers))

    def make_folder(self) -> Path:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def write(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def check(self, *options: str) -> tuple[int, str]:
        command = [sys.executable, "-B", str(CHECK), "--root", str(self.root), *options]
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        return result.returncode, result.stdout

    def check_build(self, sources: dict[str, str]) -> tuple[int, str]:
        build = self.make_folder()
        entries = []
        for folder, text in sources.items():
            (build / folder / "CMakeFiles").mkdir(parents=True)
            words = ["cc", "-xc", "-", "-c", "-o", f"{folder}/CMakeFiles/a.o"]
            subprocess.run(words, cwd=build, input=text, text=True, check=True)
            entries.append({"command": " ".join(words)})
        (build / "compile_commands.json").write_text(json.dumps(entries))
        return self.check("--build", str(build))

    def test_a_sound_tree_passes(self) -> None:
        self.assertEqual(self.check(), (0, ""))

    def test_each_planted_include_fails(self) -> None:
        for folder, header, rule in VIOLATIONS:
            with self.subTest(folder=folder, header=header):
                planted = self.write(f"{folder}/planted.cpp", f"#include {header}\n")
                status, output = self.check()
                planted.unlink()
                self.assertEqual(status, 1)
                self.assertIn(rule, output)
                self.assertIn(f"{folder}/", output)

    def test_a_call_without_an_include_counts_too(self) -> None:
        defines = "void tailfin_step(void) {}"
        calls = "void tailfin_step(void); void run(void) { tailfin_step(); }"
        self.assertEqual(self.check_build({"agent/core": defines, "agent/patch": calls}), (0, ""))
        status, output = self.check_build({"agent/core": calls, "agent/patch": defines})
        self.assertEqual(status, 1)
        self.assertIn("needs tailfin_step of agent/patch: agent/core may know no feature", output)


if __name__ == "__main__":
    unittest.main()
