"""How far a long fold had come, noted in sealed files at intervals. They are a cache, and may go at any time."""

import bisect
import contextlib
import os
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Generic, TypeVar

from clawmini.store.blobs import digest_of
from clawmini.store.log import Log

Value = TypeVar("Value")

EVERY = 500


class Waypoints(Generic[Value]):
    """They are numbered from 1. Those of another `version` fail their seal, and are written over."""

    def __init__(self, log: Log, name: str, version: int, kind: type[Value]) -> None:
        self._folder: Path = log.archive.folder.with_name("cache") / digest_of(name.encode())[:32]
        self._sealer = log.sealer
        self._name = f"waypoint {version} {name}"
        self._kind = kind

    def _read(self, number: int) -> Value | None:
        try:
            return self._sealer.unwrap(f"{self._name} {number}", (self._folder / str(number)).read_bytes(), self._kind)
        except OSError:
            return None

    async def last(
        self, fits: Callable[[Value], bool], holds: Callable[[Value], Awaitable[bool]]
    ) -> tuple[int, Value | None]:
        """The last one that `fits` what is sought, and that the log still `holds`, with its number."""

        def is_beyond(number: int) -> bool:
            return (value := self._read(number)) is None or not fits(value)

        beyond = 1
        while not is_beyond(beyond):
            beyond *= 2
        for number in range(bisect.bisect_left(range(beyond), True, beyond // 2 + 1, key=is_beyond) - 1, 0, -1):
            if (value := self._read(number)) is not None and fits(value) and await holds(value):
                return number, value
        return 0, None

    def note(self, number: int, value: Value) -> None:
        draft = self._folder / f".{secrets.token_hex(4)}"
        with contextlib.suppress(OSError):  # A full disk makes reading slower, and must not stop it.
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(self._sealer.wrap(f"{self._name} {number}", value))
                os.replace(draft, self._folder / str(number))
            finally:
                draft.unlink(missing_ok=True)
