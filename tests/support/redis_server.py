"""A real Redis of a test's own, on loopback, which can be killed and started again."""

import socket
import subprocess

import redis

from clawmini.sandbox import programs
from tests.support.processes import eventually

_reservations = []


def free_port():
    """It stays bound, so nobody else is given it while its server is down. One with SO_REUSEADDR can listen on it."""
    _reservations.append(reservation := socket.socket())
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation.getsockname()[1]


class RedisServer:
    def __init__(self, folder, password="correct-horse-battery", **options):
        self.folder = folder
        self.port = free_port()
        self.url = f"redis://:{password}@127.0.0.1:{self.port}/0"
        self.options = {"appendonly": "yes", "appendfsync": "always", "save": "", "requirepass": password, **options}
        self.process = None

    def client(self):
        return redis.Redis.from_url(self.url)

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        options = {"port": self.port, "bind": "127.0.0.1", **self.options}
        words = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", str(value))]
        program = programs.require(programs.REDIS, print)
        self.process = subprocess.Popen([program, *words], cwd=self.folder, stdout=subprocess.DEVNULL)
        eventually(self._answers)
        return self

    def _answers(self):
        try:
            with self.client() as client:
                return client.ping()
        except redis.RedisError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()
