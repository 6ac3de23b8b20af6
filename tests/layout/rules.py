"""The rules of the source tree's layout: which folder may use which."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

# These run inside the recorded process, so they may use nothing but each other and libc.
PORTABLE = ("common/settings", "common/walk", "common/process/sandbox", "format/wire")

# What the files in and below a folder may use. The first row that fits a file applies.
MAY_USE: dict[tuple[str, ...], tuple[str, ...]] = {
    PORTABLE: PORTABLE,
    ("proto",): ("proto",),
    ("packaging",): ("packaging",),
    ("common",): ("common", "proto"),
    ("format",): ("format", "common", "proto"),
    ("agent",): ("agent", *PORTABLE),
    ("daemon",): ("daemon", "format", "common", "proto"),
    ("tools",): ("tools", "format", "common", "proto"),
    ("tests",): ("tests", "agent", "daemon", "tools", "format", "common", "proto"),
}

# The layers of a program, from the lowest. A folder may use those before it. `features/*` stands
# for each folder there. The program's own folder comes last, and wires the rest together.
LAYERS = {
    "agent": (
        "include", "platform", "core", "native", "sampling", "crash", "levels", "hooks", "patch",
        "native/features/*", "jvm/vm", "jvm/instrument", "jvm/features/*", "",
    ),
    "daemon": ("runtime", "store", "ingest", "features/*", "control", ""),
}
# Only the layers that wire a program together may use a feature.
FEATURES = ("agent/patch", "agent/native/features/*", "agent/jvm/features/*", "daemon/features/*")
WIRING = ("agent", "daemon", "daemon/control")

# The headers of libc, Linux and the compiler. Those of C++ are known by their lack of a suffix.
SYSTEM_FOLDERS = ("asm", "gnu", "linux", "sys")
SYSTEM_HEADERS = """
    alloca assert cpuid ctype dirent dlfcn elf endian errno fcntl immintrin limits link malloc poll
    pthread sched semaphore setjmp signal spawn stdarg stdbool stddef stdint stdio stdlib string
    threads time ucontext unistd unwind x86intrin
""".split()
# The agent links no library, but has these, which are complete in their headers.
HEADER_LIBRARIES = {
    "agent": ("xxhash.h",),
    "agent/jvm": ("classfile_constants.h", "jni.h", "jvmti.h"),
}


@dataclass(frozen=True, order=True)
class Use:
    """A file in the folder `user` needs something that is in the folder `used`."""

    user: str
    used: str
    evidence: str


def is_within(folder: str, *parents: str) -> bool:
    return any(folder == parent or folder.startswith(parent + "/") for parent in parents)


@dataclass(frozen=True)
class Layer:
    rank: int
    pattern: str  # As in "daemon/features/*".
    folder: str  # As in "daemon/features/leaks".


def layer_of(folder: str) -> Layer | None:
    program = folder.split("/")[0]
    fitting = []
    for rank, name in enumerate(LAYERS.get(program, ())):
        pattern = f"{program}/{name}".rstrip("/")
        top = "/".join(folder.split("/")[: pattern.count("/") + 1])
        is_member = pattern.endswith("/*") and top.startswith(pattern[:-1])
        if folder == pattern or (name != "" and (top == pattern or is_member)):
            fitting.append(Layer(rank, pattern, top))
    return max(fitting, key=lambda layer: len(layer.folder)) if fitting else None


def judge_folder(folder: str) -> str | None:
    """Gives what is wrong with having sources in this folder, if anything."""
    program = folder.split("/")[0]
    if not any(is_within(folder, *users) for users in MAY_USE):
        return "no rule says what it may use; add it to MAY_USE in tests/layout/rules.py"
    if program in LAYERS and layer_of(folder) is None:
        return f"it is in no layer of {program}/; see LAYERS in tests/layout/rules.py"
    return None


def judge_use(use: Use) -> str | None:
    """Gives the rule that it breaks, if any."""
    for users, usable in MAY_USE.items():
        if is_within(use.user, *users):
            if not is_within(use.used, *usable):
                return f"{use.user} may use only {', '.join(usable)}"
            break
    user, used = layer_of(use.user), layer_of(use.used)
    if user is None or used is None or user.folder == used.folder:
        return None
    if used.pattern in FEATURES and user.pattern in FEATURES:
        return "a feature may use no other feature; move what they share to a lower layer"
    if used.pattern in FEATURES and user.folder not in WIRING:
        return f"{user.folder} may know no feature"
    if used.rank > user.rank:
        return f"{user.folder} is a lower layer than {used.folder}"
    return None


def judge_outside_header(folder: str, header: str) -> str | None:
    """Gives the rule that including a header from outside the project breaks, if any."""
    if not is_within(folder, "agent", *PORTABLE):
        return None
    is_system = (
        header.isidentifier()
        or header.removesuffix(".h") in SYSTEM_HEADERS
        or is_within(header, *SYSTEM_FOLDERS)
    )
    if is_system or any(
        is_within(folder, user) and header in headers for user, headers in HEADER_LIBRARIES.items()
    ):
        return None
    return f"{folder} runs in the recorded process, and may use only the standard library"


def find_cycles(uses: Iterable[Use]) -> Iterator[list[Use]]:
    """Gives cycles between folders, each with one use for each step, until no other is left."""
    steps = {(use.user, use.used): use for use in sorted(uses) if use.user != use.used}
    while True:
        sorter: TopologicalSorter[str] = TopologicalSorter()
        for user, used in steps:
            sorter.add(used, user)
        try:
            sorter.prepare()
            return
        except CycleError as error:
            folders: list[str] = error.args[1]
            yield [steps.pop(step) for step in zip(folders, folders[1:])]
