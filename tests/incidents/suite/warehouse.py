"""A service that the shop calls, and that can be made slow."""

import socket
import threading
import time

from .stage import Stage


class Warehouse:
    def __init__(self, stage: Stage) -> None:
        self.delay = 0.0
        self._listener = stage.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port: int = self._listener.getsockname()[1]
        stage.clients(1, self._accept, pause=0)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        threading.Thread(target=self._answer, args=(connection,), daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        with connection:
            time.sleep(self.delay)
            connection.sendall(b"7")
