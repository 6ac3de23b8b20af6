"""A PostgreSQL cluster on a Unix socket, recorded from its start to its end."""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .stage import Process, Stage

AS_NOBODY = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")


class Postgres:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._programs = stage.tools.postgres
        self._folder = stage.folder / "postgres"
        self._folder.mkdir()
        shutil.chown(self._folder, "nobody")
        self._data = self._folder / "data"
        self._address = ("-h", str(self._folder), "-U", "shop", "postgres")
        stage.run(*AS_NOBODY, self._programs / "initdb", "-N", "-A", "trust", "-U", "shop",
                  self._data)
        server = stage.start(*self._command())
        with self._serving(server):
            stage.finish(self.pgbench("-i"))

    @contextmanager
    def recorded(self, *options: str, log: int | None = None) -> Iterator[None]:
        with self._serving(self._stage.start_recorded(*self._command(), *options, stderr=log)):
            yield

    def pgbench(self, *options: str) -> Process:
        return self._stage.start(self._programs / "pgbench", *options, *self._address)

    def psql(self, *commands: str) -> Process:
        """Runs the commands in turn over one connection."""
        options = [f"--command={command}" for command in commands]
        return self._stage.start(self._programs / "psql", "-X", *options, *self._address)

    def _command(self) -> tuple[str | Path, ...]:
        return (*AS_NOBODY, self._programs / "postgres", "-D", self._data, "-k", self._folder,
                "-c", "listen_addresses=", "-c", "fsync=off")

    @contextmanager
    def _serving(self, server: Process) -> Iterator[None]:
        status = self._data / "postmaster.pid"
        self._stage.await_start(server, lambda: status.exists() and "ready" in status.read_text())
        postmaster = int(status.read_text().split()[0])
        try:
            yield
        finally:
            os.kill(postmaster, signal.SIGINT)
            self._stage.finish(server)
