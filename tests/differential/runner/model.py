"""The cases, and the environments and methods that each is tried in."""

import re
from dataclasses import dataclass
from pathlib import Path

SUITE = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Case:
    """One file in cases/, named NUMBER-NAME.sh."""

    file_name: str
    name: str
    tags: frozenset[str]


def find_cases() -> list[Case]:
    cases = []
    for path in sorted((SUITE / "cases").glob("*.sh")):
        tags = re.search(r"^# Tags: (.*)$", path.read_text(), re.MULTILINE)
        name = path.stem.split("-", 1)[1]
        cases.append(Case(path.name, name, frozenset(tags[1].split() if tags else ())))
    return cases


@dataclass(frozen=True)
class Environment:
    name: str
    is_root: bool
    has_perf: bool


ROOT = Environment("root", is_root=True, has_perf=True)
USER = Environment("user", is_root=False, has_perf=True)
DENIED = Environment("denied", is_root=False, has_perf=False)
ROOT_DENIED = Environment("root-denied", is_root=True, has_perf=False)
ENVIRONMENTS = (ROOT, USER, DENIED, ROOT_DENIED)
METHODS = ("run", "attach", "plain")


@dataclass(frozen=True)
class Mode:
    """A column of the table: a trial that is compared with a plain one in the same environment."""

    environment: Environment
    method: str

    def __str__(self) -> str:
        return f"{self.environment.name}:{self.method}"


def select_modes(words: list[str]) -> list[Mode]:
    """Crosses the environments and the methods named. Either has a default if none is named."""
    known = [environment.name for environment in ENVIRONMENTS] + list(METHODS)
    for word in words:
        if word not in known:
            raise ValueError(f"'{word}' is none of {', '.join(known)}")
    environments = [each for each in ENVIRONMENTS if each.name in words] or [ROOT, USER, DENIED]
    methods = [each for each in METHODS if each in words] or ["run", "attach"]
    return [Mode(environment, method) for environment in environments for method in methods]
