"""The incidents that are held back, to be scored once the rules are done."""

import os
import threading
import time

from .case import Case
from .java import gateway, shop
from .machine import crowd
from .postgres import Postgres
from .redis import cache
from .stage import CALM_SECONDS, FAULT_SECONDS, Stage
from .warehouse import Warehouse


def slow_downstream(stage: Stage) -> None:
    """The warehouse, another process, begins to take most of a second to answer."""
    server = shop(stage)
    warehouse = Warehouse(stage)
    stage.clients(4, server.request(f"/stock?{warehouse.port}"), pause=0.1)
    with stage.incident(server.process):
        warehouse.delay = 0.8


def contended_monitor(stage: Stage) -> None:
    """Many requests compute while they hold one monitor."""
    server = shop(stage)
    server.warm("/audit", 20)
    with stage.incident(server.process):
        stage.clients(8, server.request("/audit"), pause=0.01)


def hung_request(stage: Stage) -> None:
    """One request waits for a confirmation that never comes."""
    server = shop(stage)
    with stage.attached(server.process):
        time.sleep(2)
        stage.once(server.request("/checkout"))
        time.sleep(8)


def gc_thrash(stage: Stage) -> None:
    """The heap is nearly full of what is needed, so a little garbage means full collections."""
    server = shop(stage, "-XX:+UseSerialGC", "-Xms192m", "-Xmx192m", "-Xmn16m")
    server.warm("/catalog?183", 1)
    with stage.incident(server.process):
        stage.clients(2, server.request("/thumbnail"), pause=0.03)


def slow_safepoint(stage: Stage) -> None:
    """A counted loop without a poll keeps every short collection waiting."""
    server = shop(stage, "-XX:+UseSerialGC", "-Xmn16m")
    server.warm("/checksum?20000", 700)
    stage.clients(2, server.request("/thumbnail"), pause=0.05)
    with stage.incident(server.process):
        stage.clients(1, server.request("/checksum?600000000"), pause=0.1)


def regex_backtracking(stage: Stage) -> None:
    """An address arrives that a pattern takes exponential time to refuse."""
    server = shop(stage)
    stage.clients(1, server.request("/subscribe?ann@example.org"), pause=0.1)
    with stage.incident(server.process):
        stage.clients(1, server.request("/subscribe?" + "a" * 26), pause=0.05)


def pinned_carriers(stage: Stage) -> None:
    """Virtual threads sleep inside monitors of their own, and so hold every carrier."""
    server = gateway(stage)
    with stage.incident(server.process):
        stage.clients(8, server.request("/profile"), pause=0.02)


def redis_noisy_neighbour(stage: Stage) -> None:
    """Busy loops of another program take the processor that steady traffic needs."""
    server = cache(stage)
    server.send("EVAL \"for i=1,20000 do redis.call('RPUSH','scores',i*7919%20011) end\" 0")
    stage.clients(2, server.request("SORT scores STORE ranking"), pause=0.05)
    with stage.incident(server.process):
        crowd(stage, server.process, neighbours=8)


def redis_crash(stage: Stage) -> None:
    """A command writes where it may not."""
    server = cache(stage)
    with stage.attached(server.process):
        time.sleep(FAULT_SECONDS)
        stage.once(server.request("DEBUG SEGFAULT"))
        server.process.wait(timeout=30)


def postgres_blocked_log(stage: Stage) -> None:
    """The reader of the log stalls, and its pipe fills."""
    def read_log() -> None:
        stall = time.monotonic() + CALM_SECONDS
        with open(reader, "rb", buffering=0) as log:
            while time.monotonic() < stall:
                log.read(65536)
            time.sleep(FAULT_SECONDS + 1)
            log.readall()

    server = Postgres(stage)
    reader, writer = os.pipe()
    stage.cleanup.callback(os.close, writer)
    with server.recorded("-c", "log_statement=all", log=writer):
        threading.Thread(target=read_log, daemon=True).start()
        stage.finish(server.pgbench("-n", "-N", "-c4", "-R200", "-T9"))


CASES = [
    Case(slow_downstream, ("wait",), "fetchStock"),
    Case(contended_monitor, ("lock",), "appendEntry"),
    Case(hung_request, ("hang", "wait"), "awaitConfirmation"),
    Case(gc_thrash, ("gc",)),
    Case(slow_safepoint, ("safepoint",), "rollingChecksum"),
    Case(regex_backtracking, ("hot-method",), "validateAddress"),
    Case(pinned_carriers, ("pinned",), "loadProfile"),
    Case(redis_noisy_neighbour, ("starved",)),
    Case(redis_crash, ("crash",), "debugCommand"),
    Case(postgres_blocked_log, ("wait", "hang"), "EmitErrorReport"),
]
