"""Runs in which nothing is wrong."""

import time

from .case import Case
from .java import class_path, gateway, idle_shop, shop
from .postgres import Postgres
from .redis import Redis
from .stage import HEALTHY_SECONDS, Stage


def h2_load(stage: Stage) -> None:
    stage.finish(stage.start_recorded(
        "java", "-cp", class_path(stage, "shop"), "shop.Batch", str(HEALTHY_SECONDS)))


def tomcat_load(stage: Stage) -> None:
    server = shop(stage)
    server.warm("/orders", 2000)
    stage.clients(4, server.request("/orders"), pause=0.01)
    stage.observe(server.process)


def tomcat_idle(stage: Stage) -> None:
    stage.observe(idle_shop(stage).process)


def virtual_threads_load(stage: Stage) -> None:
    server = gateway(stage)
    stage.clients(4, server.request("/greeting"), pause=0.02)
    stage.observe(server.process)


def redis_load(stage: Stage) -> None:
    server = Redis(stage)
    stage.start("redis-benchmark", "-s", server.socket, "-q", "-l", "-c", "8", "-r", "10000",
                "-n", "20000", "-t", "set,get,incr,lpush,lpop")
    stage.observe(server.process)


def redis_idle(stage: Stage) -> None:
    stage.observe(Redis(stage).process)


def postgres_load(stage: Stage) -> None:
    server = Postgres(stage)
    with server.recorded():
        stage.finish(server.pgbench("-n", "-c4", "-R100", f"-T{HEALTHY_SECONDS}"))


def postgres_idle(stage: Stage) -> None:
    with Postgres(stage).recorded():
        time.sleep(HEALTHY_SECONDS)


def javac(stage: Stage) -> None:
    methods = "".join(
        f"List<String> m{n}(List<Integer> all) {{"
        f" return all.stream().filter(x -> x > {n}).map(x -> \"n\" + x).toList(); }}\n"
        for n in range(20))
    sources = [stage.folder / f"Unit{n}.java" for n in range(120)]
    for source in sources:
        source.write_text(f"import java.util.List;\nclass {source.stem} {{\n{methods}}}\n")
    stage.finish(stage.start_recorded("javac", "-d", "classes", *sources))


def c_build(stage: Stage) -> None:
    units = [f"unit{n}" for n in range(30)]
    for unit in units:
        (stage.folder / f"{unit}.c").write_text("#include <stdio.h>\n" + "".join(
            f"void {unit}_{n}(int *v, int size) {{"
            f" for (int i = 0; i < size; i++) printf(\"%d\", v[i] * {n} + v[i / 2]); }}\n"
            for n in range(80)))
    (stage.folder / "main.c").write_text("int main(void) { return 0; }\n")
    objects = " ".join(f"{unit}.o" for unit in units)
    (stage.folder / "Makefile").write_text(f"CFLAGS = -O2\nmain: main.o {objects}\n")
    stage.finish(stage.start_recorded("make", "-j2"))


CASES = [Case(play) for play in (
    h2_load, tomcat_load, tomcat_idle, virtual_threads_load, redis_load, redis_idle,
    postgres_load, postgres_idle, javac, c_build)]
