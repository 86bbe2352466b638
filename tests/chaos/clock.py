"""The clock that the roles are given: the machine's, plus milliseconds that they all read from one mapped file."""

import mmap
import time


class Clock:
    def __init__(self, path):
        with open(path, "a+b") as file:
            file.truncate(8)
            self._ahead = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
        self._furthest = 0

    def __call__(self):
        return time.time_ns() // 1_000_000 + self._ahead[0]

    def step(self, seconds):
        self._ahead[0] += int(seconds * 1000)
        self._furthest = max(self._furthest, self._ahead[0])

    def catch_up(self):
        """Go to the furthest that it has been ahead."""
        self._ahead[0] = self._furthest
