"""Faults that lie outside the server."""

import os
from pathlib import Path

from .stage import Process, Stage, StageError

CPU_CGROUPS = Path("/sys/fs/cgroup/cpu")


class CpuGroup:
    """A new cgroup for one server, at first without a limit."""

    def __init__(self, stage: Stage, server: Process) -> None:
        if not (CPU_CGROUPS / "cpu.cfs_quota_us").exists():
            raise StageError(f"the cpu controller of cgroup v1 is not at {CPU_CGROUPS}")
        self._folder = CPU_CGROUPS / stage.folder.name
        self._folder.mkdir()
        stage.cleanup.callback(self._folder.rmdir)
        stage.cleanup.callback(server.wait)
        stage.cleanup.callback(server.kill)
        (self._folder / "cgroup.procs").write_text(str(server.pid))

    def limit(self, processors: float) -> None:
        period = int((self._folder / "cpu.cfs_period_us").read_text())
        (self._folder / "cpu.cfs_quota_us").write_text(str(int(period * processors)))


def crowd(stage: Stage, server: Process, neighbours: int) -> None:
    """Makes the server's main thread share one processor with busy loops."""
    processor = {max(os.sched_getaffinity(0))}
    os.sched_setaffinity(server.pid, processor)
    for _ in range(neighbours):
        os.sched_setaffinity(stage.start("sh", "-c", "while :; do :; done").pid, processor)
