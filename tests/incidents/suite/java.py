"""The Java servers: a shop on Tomcat, HikariCP and H2, and a gateway on virtual threads."""

import http.client
import re
from collections.abc import Callable
from pathlib import Path

from .stage import Stage, StageError, Word

SOURCES = Path(__file__).resolve().parent.parent / "java"
LIBRARIES = ":".join(
    f"/usr/share/java/{name}.jar"
    for name in ("tomcat10-embed-core", "tomcat10-annotations-api", "HikariCP", "h2", "slf4j-api",
                 "slf4j-nop"))


def class_path(stage: Stage, package: str, javac: Word = "javac") -> str:
    classes = stage.tools.shared / package
    if not classes.exists():
        stage.run(javac, "-cp", LIBRARIES, "-d", classes, *(SOURCES / package).glob("*.java"))
    return f"{classes}:{LIBRARIES}"


class WebServer:
    """A JVM that prints the loopback port it was given."""

    def __init__(self, stage: Stage, *command: Word) -> None:
        def ports() -> list[str]:
            return re.findall(r"^PORT ([1-9]\d*)\n", stage.log.read_text(), re.MULTILINE)

        self.process = stage.start(*command)
        stage.await_start(self.process, lambda: bool(ports()))
        self._port = int(ports()[0])

    def get(self, path: str) -> int:
        if self.process.poll() is not None:
            raise ConnectionError("the server has ended")
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            response.read()
            return response.status
        except http.client.HTTPException as error:
            raise ConnectionError(path) from error
        finally:
            connection.close()

    def request(self, path: str) -> Callable[[], int]:
        return lambda: self.get(path)

    def warm(self, path: str, times: int) -> None:
        for _ in range(times):
            if (status := self.get(path)) != 200:
                raise StageError(f"{path} answered {status}")


def idle_shop(stage: Stage, *flags: str) -> WebServer:
    server = WebServer(
        stage, "java", "-Xmx256m", *flags, "-cp", class_path(stage, "shop"), "shop.Shop")
    server.warm("/orders", 300)
    return server


def shop(stage: Stage, *flags: str) -> WebServer:
    """The shop with its everyday traffic."""
    server = idle_shop(stage, *flags)
    stage.clients(2, server.request("/orders"), pause=0.1)
    return server


def gateway(stage: Stage) -> WebServer:
    """The gateway with its everyday traffic."""
    programs = stage.tools.jdk21 / "bin"
    server = WebServer(
        stage, programs / "java", "-Xmx256m", "-Djdk.virtualThreadScheduler.parallelism=2",
        "-cp", class_path(stage, "gateway", programs / "javac"), "gateway.Gateway")
    server.warm("/greeting", 300)
    stage.clients(2, server.request("/greeting"), pause=0.1)
    return server
