"""The temporary folder in which trials run, and the running of one."""

import grp
import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .model import SUITE, Case, Environment

TIMED_OUT = 124  # The status of contain.c.


@dataclass(frozen=True)
class Trial:
    """What one run of a case has left in its folder."""

    folder: Path
    mode_name: str
    problems: list[str]

    def lines(self, name: str) -> list[str]:
        path = self.folder / name
        return path.read_text(errors="replace").splitlines() if path.exists() else []


def unused_id() -> int:
    taken = {user.pw_uid for user in pwd.getpwall()} | {group.gr_gid for group in grp.getgrall()}
    return next(number for number in range(60600, 61000) if number not in taken)


class Stage:
    """Holds a copy of the suite, since the ordinary user may be unable to read the source tree."""

    def __init__(self, folder: Path, prefix: Path | None, timeout: int) -> None:
        self.folder = folder
        self.timeout = timeout
        self.is_root = os.geteuid() == 0
        self.ordinary_uid = unused_id() if self.is_root else os.geteuid()
        self.tailfin = (prefix or folder / "prefix") / "bin/tailfin"
        self.conda_python = folder / "conda/bin/python3"
        folder.chmod(0o755)
        shutil.copytree(SUITE, folder / "suite")
        subprocess.run(["chmod", "-R", "a+rX", folder / "suite"], check=True)
        subprocess.run(["gcc", "-o", folder / "contain", SUITE / "contain.c"], check=True)
        if self.is_root:
            self._write_accounts()

    def install_build(self) -> None:
        """Brings the product of the `dev` preset up to date, and installs it."""
        tree = SUITE.parent.parent
        for command in (
            ["--preset", "dev", "--log-level=WARNING"],
            ["--build", "--preset", "dev", "--parallel", str(os.cpu_count())],
            ["--install", "build/dev", "--prefix", str(self.folder / "prefix")],
        ):
            done = subprocess.run(["cmake", *command], cwd=tree, stdout=subprocess.PIPE, text=True)
            if done.returncode != 0:
                print(done.stdout)
            done.check_returncode()

    def install_conda_python(self) -> None:
        subprocess.run(
            ["micromamba", "create", "--quiet", "--yes", "--always-copy", "--channel=conda-forge",
             "--prefix", self.folder / "conda", "python>=3.12"], check=True)

    def _write_accounts(self) -> None:
        """Adds an ordinary user who can log in. Only the trials see these files."""
        number = self.ordinary_uid
        for name, line in (("passwd", f"tester:*:{number}:{number}::/run:/bin/sh\n"),
                           ("group", f"tester:*:{number}:\n")):
            (self.folder / name).write_text(Path("/etc", name).read_text() + line)

    def run(self, case: Case, environment: Environment, method: str, keep_as: str) -> Trial:
        """Runs a trial, on a copy of what the trial kept as `prepared` has made.

        All trials of a case run at the same path, so that paths in the output need no normalizing.
        """
        home = self.folder / case.name
        trial = home / "now"
        for name in ("tmp", "home", "tailfin"):
            (trial / name).mkdir(parents=True)
        if method == "prepare":
            (trial / "work/result").mkdir(parents=True)
        else:
            subprocess.run(["cp", "-a", home / "prepared/work", trial], check=True)
        if self.is_root:
            subprocess.run(["chown", "-R", f"{self.ordinary_uid}:{self.ordinary_uid}", trial],
                           check=True)
            if environment.is_root:
                os.chown(trial / "tailfin", 0, 0)
        command = [*self._launcher(case, environment), "bash", str(self.folder / "suite/trial.sh"),
                   str(self.folder / "suite/cases" / case.file_name), method]
        with (trial / "work/result/case-stdout").open("w") as stdout, \
                (trial / "work/result/case-stderr").open("w") as stderr:
            status = subprocess.run(command, cwd=trial / "work", env=self._variables(trial),
                                    stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
                                    ).returncode
        outcome = Trial(trial.rename(home / keep_as), keep_as, [])
        outcome.problems.extend(outcome.lines("problems")[:1])
        if status == TIMED_OUT:
            outcome.problems.append(f"still running after {self.timeout} s")
        elif status != 0 and not outcome.problems:
            outcome.problems.append(f"the case ended with status {status}")
        return outcome

    def _launcher(self, case: Case, environment: Environment) -> list[str]:
        words = [str(self.folder / "contain"), "-t", str(self.timeout)]
        if self.is_root or "network" in case.tags:
            words.append("-n")
        if self.is_root:
            words += ["-e", str(self.folder)]
        if self.is_root and not environment.is_root:
            words += ["-u", str(self.ordinary_uid)]
        if not environment.has_perf:
            words.append("-d")
        return words

    def _variables(self, trial: Path) -> dict[str, str]:
        return {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "HOME": str(trial / "home"),
            "TMPDIR": str(trial / "tmp"),
            "TRIAL": str(trial),
            "TAILFIN": str(self.tailfin),
            "TAILFIN_HOME": str(trial / "tailfin"),
            "PROGRAMS": str(self.folder / "suite/programs"),
            "ORDINARY_UID": str(self.ordinary_uid),
            "CONDA_PYTHON": str(self.conda_python),
        }
