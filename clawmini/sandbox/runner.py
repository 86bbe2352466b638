"""Running a process under a keeper, with a deadline, a way to stop it, and bounded output."""

import array
import asyncio
import contextlib
import errno
import marshal
import operator
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clawmini.core import limits
from clawmini.sandbox import keeper
from clawmini.sandbox.capture import Capture
from clawmini.sandbox.secrets import Secrets

RUN_VARIABLE = "CLAW_RUN"
_STOP_FRAME = bytes(4)
_IDLE_SECONDS = 5
_MOST_LEFT_IN_A_PIPE = 32  # Reads of 64 KiB. A pipe holds at most 1 MiB.

# `os.fsencode`, without a call of Python for each of a hundred words.
_encode = operator.methodcaller("encode", sys.getfilesystemencoding(), sys.getfilesystemencodeerrors())


def settle(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


@dataclass(frozen=True)
class Launch:
    """What to start. `argv[0]` is a path. `hidden` reaches it as descriptor 3, where `ps` does not show it."""

    argv: list[str]
    env: dict[str, str]
    hidden: bytes | None = None
    is_sandbox: bool = False


@dataclass
class Exit:
    """`code` is negative for a signal. `error` says why the process did not start, or why its end is not known."""

    stdout: Capture
    stderr: Capture
    how: Literal["exited", "unstarted", "stopped", "timed_out", "lost"] = "exited"
    code: int | None = None
    error: str = ""

    @property
    def succeeded(self) -> bool:
        return self.how == "exited" and self.code == 0

    @property
    def shell_code(self) -> int | None:
        return 128 - self.code if self.code and self.code < 0 else self.code

    def describe(self) -> str:
        if self.code is None:
            return self.error
        if self.code < 0:
            return f"was killed by signal {-self.code} ({signal.strsignal(-self.code)})"
        return f"exited with code {self.code}"


@dataclass
class Run:
    """What the processes of one turn or action share. `folder` is ours, and goes when the run ends.

    `confirm` is the last step before each start, and raises if the run is no longer this worker's.
    """

    name: str
    folder: Path
    secrets: Secrets
    deadline: float
    stop: asyncio.Future[None]
    confirm: Callable[[], Awaitable[None]] | None = None

    def request_stop(self) -> None:
        settle(self.stop)

    @property
    def seconds_left(self) -> float:
        return self.deadline - asyncio.get_running_loop().time()


class _Keeper:
    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-IS", keeper.__file__, str(limits.KILL_GRACE_SECONDS)]
            nowhere = subprocess.DEVNULL
            self.process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=nowhere, stderr=nowhere, cwd="/", env={}, start_new_session=True
            )
        self.socket.setblocking(False)
        self.retirement: asyncio.TimerHandle | None = None

    async def send(self, launch: Launch, marker: str, descriptors: list[int]) -> None:
        variables = {**launch.env, RUN_VARIABLE: marker}
        env = dict(zip(map(_encode, variables), map(_encode, variables.values()), strict=True))
        job = marshal.dumps((list(map(_encode, launch.argv)), env, launch.is_sandbox))
        frame = len(job).to_bytes(4, "big") + job
        sent = self.socket.sendmsg([frame], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))])
        if sent < len(frame):
            await asyncio.get_running_loop().sock_sendall(self.socket, frame[sent:])

    def answer(self) -> list[bytes]:
        try:
            return self.socket.recv(64).split()
        except OSError:
            return []

    def dismiss(self) -> None:
        """It ends whatever it runs, and exits."""
        self.socket.close()
        asyncio.get_running_loop().run_in_executor(None, self.process.wait)


class Runner:
    def __init__(self, worker: str) -> None:
        self._worker = worker
        self._idle: list[_Keeper] = []

    def _take(self) -> _Keeper:
        while self._idle:
            found = self._idle.pop()
            if found.retirement:
                found.retirement.cancel()
            if found.process.poll() is None:
                return found
            found.socket.close()
        return _Keeper()

    def _release(self, free: _Keeper) -> None:
        def retire() -> None:
            if len(self._idle) > 1:
                self._idle.remove(free)
                free.dismiss()

        self._idle.append(free)
        free.retirement = asyncio.get_running_loop().call_later(_IDLE_SECONDS, retire)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().dismiss()

    async def run(
        self,
        launch: Launch,
        run: Run,
        directory: int,
        stdin: Path | None = None,
        captures: tuple[Capture, Capture] | None = None,
    ) -> Exit:
        """Run in the directory that is open as `directory`. On return, none of its processes is left."""
        result = Exit(*(captures or (Capture(run.folder, run.secrets), Capture(run.folder, run.secrets))))
        if run.stop.done() or run.seconds_left <= 0:
            result.how = "stopped" if run.stop.done() else "timed_out"
            return result
        with contextlib.ExitStack() as reading:
            try:
                serving = await self._start(launch, run, directory, stdin, result, reading)
            except OSError as error:
                result.how, result.error = "unstarted", f"could not be started: {error.strerror}"
                return result
            try:
                await self._supervise(serving, run, result)
            except BaseException:
                serving.dismiss()
                raise
        if result.how == "lost":
            serving.dismiss()
            await asyncio.to_thread(kill_marked, f"{self._worker}/{run.name}/")
        else:
            self._release(serving)
        return result

    async def _start(
        self, launch: Launch, run: Run, directory: int, stdin: Path | None, result: Exit, reading: contextlib.ExitStack
    ) -> _Keeper:
        with contextlib.ExitStack() as passing:
            descriptors = [directory, os.open(stdin or os.devnull, os.O_RDONLY)]
            passing.callback(os.close, descriptors[1])
            for capture in (result.stdout, result.stderr):
                ours, theirs = os.pipe()
                passing.callback(os.close, theirs)
                descriptors.append(theirs)
                reading.enter_context(_capturing(ours, capture))
            if launch.hidden is not None:
                hidden = passing.enter_context(tempfile.TemporaryFile(dir=run.folder, buffering=0))
                hidden.write(launch.hidden)
                hidden.seek(0)
                descriptors.append(hidden.fileno())
            serving = self._take()
            try:
                if run.confirm:
                    await run.confirm()
                await serving.send(launch, f"{self._worker}/{run.name}/", descriptors)
            except BaseException:
                serving.dismiss()
                raise
            return serving

    async def _supervise(self, serving: _Keeper, run: Run, result: Exit) -> None:
        loop = asyncio.get_running_loop()
        answered: asyncio.Future[None] = loop.create_future()
        loop.add_reader(serving.socket.fileno(), settle, answered)
        try:
            await asyncio.wait([answered, run.stop], timeout=run.seconds_left, return_when=asyncio.FIRST_COMPLETED)
            if not answered.done():
                result.how = "stopped" if run.stop.done() else "timed_out"
                with contextlib.suppress(OSError):
                    serving.socket.send(_STOP_FRAME)
                await answered
        finally:
            loop.remove_reader(serving.socket.fileno())
        match serving.answer():
            case [b"exit", code]:
                result.code = int(code)
            case [b"error", number]:
                cause = os.strerror(int(number))
                if int(number) == errno.ENOEXEC:
                    cause = "it is not a program, so give it a first line like #!/bin/sh"
                result.how, result.error = "unstarted", f"could not be started: {cause}"
            case _:
                result.how, result.error = "lost", "was cut off, because the process that watched it was killed"


@contextlib.contextmanager
def _capturing(descriptor: int, capture: Capture) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    os.set_blocking(descriptor, False)
    loop.add_reader(descriptor, lambda: capture.read_from(descriptor) or loop.remove_reader(descriptor))
    try:
        yield
    finally:
        loop.remove_reader(descriptor)
        for _ in range(_MOST_LEFT_IN_A_PIPE):
            if not capture.read_from(descriptor):
                break
        os.close(descriptor)
        capture.finish()


def kill_marked(marker: str) -> None:
    """Kill what is left of the runs whose marker starts so. This is for when a keeper was killed too."""
    wanted = f"\0{RUN_VARIABLE}={marker}".encode()
    marked: set[int] = set()
    while True:
        living = keeper.living_processes().keys() - {os.getpid()}
        marked &= living  # A dying process loses its variables before it is gone.
        for pid in living:
            with contextlib.suppress(OSError):
                if wanted in b"\0" + Path(f"/proc/{pid}/environ").read_bytes():
                    marked.add(pid)
        if not keeper.send_signal((marked | keeper.descendants(marked)) - {os.getpid()}, signal.SIGKILL):
            return
