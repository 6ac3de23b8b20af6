"""The folder, processes, clients and recorder of one case, all gone when it ends."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

Process = subprocess.Popen[bytes]
Word = str | Path

CALM_SECONDS = 3.0
FAULT_SECONDS = 5.0
HEALTHY_SECONDS = 6


class StageError(Exception):
    """A case could not be recorded."""


@dataclass(frozen=True)
class Tools:
    tailfin: Path
    jdk21: Path
    postgres: Path
    shared: Path  # For what is built once and serves many cases.


class Stage:
    def __init__(self, tools: Tools, folder: Path, recording: Path, cleanup: ExitStack) -> None:
        self.tools = tools
        self.folder = folder
        self.recording = recording
        self.cleanup = cleanup
        self.log = folder / "log"
        # Tailfin prints findings as it saves, so its output too goes to the log.
        self._output = cleanup.enter_context(self.log.open("ab"))
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TAILFIN_HOME": str(folder / "home"),
        }
        self._ended = threading.Event()

    def start(self, *command: Word, stderr: int | None = None) -> Process:
        process = subprocess.Popen(
            command, cwd=self.folder, env=self._environment, stdin=subprocess.DEVNULL,
            stdout=self._output, stderr=self._output if stderr is None else stderr)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def finish(self, process: Process) -> None:
        if process.wait(timeout=120) != 0:
            raise StageError(f"{process.args!r} failed:\n{self._log_end()}")

    def run(self, *command: Word) -> None:
        self.finish(self.start(*command))

    def await_start(self, server: Process, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 60
        while not ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise StageError(f"{server.args!r} did not start:\n{self._log_end()}")
            time.sleep(0.05)

    def clients(self, count: int, request: Callable[[], object], pause: float) -> None:
        """Each client repeats the request until the case ends."""
        def repeat(delay: float) -> None:
            while not self._ended.wait(delay):
                with suppress(OSError):
                    request()
                delay = pause

        self.cleanup.callback(self._ended.set)
        for index in range(count):
            threading.Thread(target=repeat, args=(pause * index / count,), daemon=True).start()

    def once(self, request: Callable[[], object]) -> None:
        """Sends a request whose answer may never come."""
        def send() -> None:
            with suppress(OSError):
                request()

        threading.Thread(target=send, daemon=True).start()

    @contextmanager
    def attached(self, server: Process) -> Iterator[None]:
        self.cleanup.callback(lambda: self.run(self.tools.tailfin, "daemon", "stop"))
        self.run(self.tools.tailfin, "attach", str(server.pid))
        yield
        self.run(self.tools.tailfin, "dump", str(server.pid), "-o", self.recording)

    @contextmanager
    def incident(self, server: Process) -> Iterator[None]:
        """Records a calm time, then the fault that the body sets off."""
        with self.attached(server):
            time.sleep(CALM_SECONDS)
            yield
            time.sleep(FAULT_SECONDS)

    def observe(self, server: Process) -> None:
        with self.attached(server):
            time.sleep(HEALTHY_SECONDS)

    def start_recorded(self, *command: Word, stderr: int | None = None) -> Process:
        return self.start(
            self.tools.tailfin, "run", "-o", self.recording, "--", *command, stderr=stderr)

    def _log_end(self) -> str:
        return self.log.read_text(errors="replace")[-2000:]


@contextmanager
def staged(tools: Tools, recording: Path) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="incident-") as name, ExitStack() as cleanup:
        folder = Path(name)
        folder.chmod(0o755)  # PostgreSQL runs as another user.
        yield Stage(tools, folder, recording, cleanup)
