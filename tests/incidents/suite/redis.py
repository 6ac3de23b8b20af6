"""A redis server on a Unix socket."""

import socket
from collections.abc import Callable

from .stage import Stage


class Redis:
    def __init__(self, stage: Stage, keys: int = 10_000) -> None:
        self.socket = stage.folder / "redis.sock"
        self.process = stage.start(
            "redis-server", "--port", "0", "--unixsocket", self.socket, "--save", "",
            "--enable-debug-command", "yes", "--crash-memcheck-enabled", "no")
        stage.await_start(self.process, self.socket.exists)
        self.send(f"DEBUG POPULATE {keys}")

    def send(self, command: str) -> bytes:
        """Returns the start of the answer."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.socket))
            connection.sendall(command.encode() + b"\r\n")
            return connection.recv(65536)

    def request(self, command: str) -> Callable[[], bytes]:
        return lambda: self.send(command)


def cache(stage: Stage, keys: int = 10_000) -> Redis:
    """Redis with its everyday traffic."""
    server = Redis(stage, keys)
    stage.clients(1, server.request("GET key:7"), pause=0.01)
    stage.clients(1, server.request("INCR visits"), pause=0.02)
    return server
