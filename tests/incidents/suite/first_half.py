"""The incidents that may be looked at while the rules are written."""

import time

from .case import Case
from .java import shop
from .machine import CpuGroup
from .postgres import Postgres
from .redis import cache
from .stage import CALM_SECONDS, FAULT_SECONDS, Stage


def pool_exhausted(stage: Stage) -> None:
    """Slow reports take every connection of the pool, and queue for more."""
    server = shop(stage)
    with stage.incident(server.process):
        stage.clients(12, server.request("/report"), pause=0.05)


def sleep_under_lock(stage: Stage) -> None:
    """A refresh backs off while it holds the monitor that every quote needs."""
    server = shop(stage)
    stage.clients(6, server.request("/quote"), pause=0.1)
    with stage.incident(server.process):
        stage.clients(1, server.request("/refresh"), pause=0.1)


def deadlock(stage: Stage) -> None:
    """Two transfers take the same two accounts in opposite orders."""
    server = shop(stage)
    with stage.incident(server.process):
        stage.once(server.request("/transfer?0"))
        stage.once(server.request("/transfer?1"))


def heap_leak(stage: Stage) -> None:
    """Visits are kept for ever, until the JVM exits for lack of heap."""
    server = shop(stage, "-Xmx96m", "-XX:+ExitOnOutOfMemoryError")
    with stage.attached(server.process):
        time.sleep(1)
        stage.clients(2, server.request("/visit"), pause=0.05)
        server.process.wait(timeout=60)


def explicit_gc(stage: Stage) -> None:
    """A request calls System.gc() on a well filled heap."""
    server = shop(stage)
    server.warm("/catalog?100", 1)
    with stage.incident(server.process):
        stage.clients(1, server.request("/purge"), pause=0.2)


def exception_storm(stage: Stage) -> None:
    """Imports arrive in which every row throws."""
    server = shop(stage)
    server.warm("/import?12", 20)
    with stage.incident(server.process):
        stage.clients(1, server.request("/import?twelve"), pause=0.02)


def cpu_quota(stage: Stage) -> None:
    """The cgroup's quota is cut to less than the steady traffic needs."""
    server = shop(stage)
    server.warm("/sign", 50)
    group = CpuGroup(stage, server.process)
    stage.clients(3, server.request("/sign"), pause=0.1)
    with stage.incident(server.process):
        group.limit(processors=0.08)


def redis_sleep(stage: Stage) -> None:
    """A command sleeps on the thread that serves everyone."""
    server = cache(stage)
    with stage.incident(server.process):
        stage.once(server.request("DEBUG SLEEP 4"))


def redis_keys(stage: Stage) -> None:
    """A client begins to search a million keys with KEYS."""
    server = cache(stage, keys=1_000_000)
    with stage.incident(server.process):
        stage.clients(1, server.request("KEYS *cart*"), pause=0.02)


def postgres_table_lock(stage: Stage) -> None:
    """An idle transaction holds a table that all the others need."""
    server = Postgres(stage)
    with server.recorded():
        traffic = server.pgbench("-n", "-c4", "-R40", f"-T{CALM_SECONDS + FAULT_SECONDS:.0f}")
        time.sleep(CALM_SECONDS)
        stage.finish(server.psql(
            "BEGIN", "LOCK pgbench_accounts", f"\\! sleep {FAULT_SECONDS}", "COMMIT"))
        stage.finish(traffic)


CASES = [
    Case(pool_exhausted, ("wait", "lock"), "monthlyTotals"),
    Case(sleep_under_lock, ("lock", "wait"), "refreshRates"),
    Case(deadlock, ("deadlock",), "transfer"),
    Case(heap_leak, ("leak", "out-of-memory"), "rememberVisit"),
    Case(explicit_gc, ("gc",), "purgeCaches"),
    Case(exception_storm, ("exceptions",), "parseQuantity"),
    Case(cpu_quota, ("throttled",)),
    Case(redis_sleep, ("wait", "hang"), "debugCommand"),
    Case(redis_keys, ("hot-method",), "keysCommand"),
    Case(postgres_table_lock, ("lock", "wait", "hang"), "LockRelationOid"),
]
