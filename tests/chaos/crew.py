"""The processes under test, and a supervisor that starts each again when it has gone."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time

from tests.chaos.role import COULD_NOT_START
from tests.support import warm_start
from tests.support.processes import kill, tree

_ENTER = "from tests.chaos.role import main; main()"
_RETRY_SECONDS = 0.5


class Member:
    """One copy of a role, over all its lives. `workers` has the name in the log of each life that got ready."""

    def __init__(self, name, role, machine, output):
        self.name, self.role, self.machine = name, role, machine
        self.env = {}
        self.process = None
        self.is_frozen = False
        self.is_meant_to_end = False
        self.down_until = 0.0
        self.log_file, self._names_file = output / f"{name}.log", output / f"{name}.names"
        self.log_file.touch()
        self._names_file.touch()
        self._lives_before = 0

    @property
    def workers(self):
        return self._names_file.read_text().split()

    @property
    def worker(self):
        """Its present name, once it is ready."""
        workers = self.workers
        return workers[-1] if self.process and len(workers) > self._lives_before else None

    def tree(self):
        """Its process, and then all that this has started."""
        return tree(self.process.pid)[bool(self.machine) :] if self.process else []

    def start(self, root, order):
        order = {**order, "role": self.role, "machine": self.machine and self.machine.first}
        self._lives_before, self.is_meant_to_end, self.is_frozen = len(self.workers), False, False
        with self._names_file.open("a") as names, self.log_file.open("a") as log:
            command = [sys.executable, "-c", _ENTER, json.dumps(order)]
            self.process = warm_start.start(
                command, cwd=root, env=self.env, stdin=subprocess.DEVNULL, stdout=names, stderr=log
            )

    def signal(self, number):
        for pid in self.tree()[:1]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


class Crew:
    """`exits` has each end of a process that nobody caused, and `harmed` the workers whose runs may have crashed."""

    def __init__(self, members, redis, root, order):
        self.members = members
        self.exits = []
        self.harmed = set()
        self._redis, self._root, self._order = redis, root, order
        self._redis_down_until = 0.0
        self._lock = threading.RLock()
        self._dismissed = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)

    def start(self):
        self._supervisor.start()

    @property
    def is_complete(self):
        return all(member.worker for member in self.members)

    def named(self, worker):
        return next((member for member in self.members if member.worker == worker), None)

    def kill(self, *members, seconds, choose=lambda pids: pids[:1], with_redis=False):
        """kill -9, and keep them down for a while. `choose` picks from each one's tree."""
        with self._lock:
            victims = [self._redis.process.pid] * (with_redis and self._redis.process.poll() is None)
            self._redis_down_until = time.monotonic() + seconds * with_redis
            for member in members:
                pids = member.tree()
                victims += (chosen := choose(pids))
                self.harmed.add(member.worker)
                if pids and pids[0] in chosen:
                    member.is_meant_to_end, member.down_until = True, time.monotonic() + seconds
            kill(*victims)
            self.harmed.update(worker for member in members for worker in member.workers[-1:])
            self._collect()

    def terminate(self, member):
        with self._lock:
            if member.worker:  # Before that, it has no handler.
                self.harmed.add(member.worker)
                member.is_meant_to_end = True
                member.signal(signal.SIGTERM)

    def freeze(self, member, *, stops=True):
        with self._lock:
            self.harmed.add(member.worker)
            member.is_frozen = True
            if stops:
                member.signal(signal.SIGSTOP)

    def thaw(self, member):
        with self._lock:
            member.signal(signal.SIGCONT)
            member.is_frozen = False

    def dismiss(self):
        """Start nothing again."""
        self._dismissed.set()
        self._supervisor.join()

    def has_ended(self):
        self._collect()
        return not any(member.process for member in self.members)

    def _collect(self):
        for member in self.members:
            if member.process and (code := member.process.poll()) is not None:
                member.process = None
                if code == COULD_NOT_START:
                    member.down_until = time.monotonic() + _RETRY_SECONDS
                elif not member.is_meant_to_end or code not in (0, -signal.SIGKILL, 128 + signal.SIGKILL):
                    self.exits.append(f"{member.name} exited with {code}")

    def _supervise(self):
        while not self._dismissed.wait(0.1):
            with self._lock:
                self._collect()
                if self._redis.process.poll() is not None and time.monotonic() >= self._redis_down_until:
                    self._redis.start()  # It also exits by itself, when its disk is full.
                    self._redis_down_until = time.monotonic() + _RETRY_SECONDS
                for member in self.members:
                    if not member.process and time.monotonic() >= member.down_until:
                        member.start(self._root, self._order)
