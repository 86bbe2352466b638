"""Process logs: one line for each thing of note, without secrets, in files that rotate."""

import contextlib
import itertools
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import structlog

from clawmini.core import limits, text
from clawmini.core.errors import Refused
from clawmini.sandbox.secrets import Secrets


def rotate(path: Path) -> None:
    """Move a full log aside. Writers open the file for each line, so any number of processes can share it."""
    with contextlib.suppress(OSError):
        if path.stat().st_size >= limits.LOG_FILE_BYTES:
            names = [path, *(Path(f"{path}.{number}") for number in range(1, limits.LOG_FILES))]
            for newer, older in reversed(list(itertools.pairwise(names))):
                with contextlib.suppress(FileNotFoundError):
                    newer.replace(older)


class _Writer:
    def __init__(self, path: Path, secrets: Callable[[], Secrets], echo: bool) -> None:
        self._path = path
        self._secrets = secrets
        self._echo = echo

    def info(self, message: str) -> None:
        line = text.harmless(self._secrets().redact(message)) + "\n"
        with contextlib.suppress(OSError):  # A full disk must not stop the work that is being logged.
            rotate(self._path)
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, line.encode())
            finally:
                os.close(descriptor)
        if self._echo:
            with contextlib.suppress(OSError):
                sys.stderr.write(line)

    warning = error = exception = critical = info


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and isinstance(record.exc_info[1], Refused):  # Its caller has gone, so only asyncio saw it.
            structlog.get_logger().warning("refusal_unheard", cause=str(record.exc_info[1]))
            return
        structlog.get_logger().warning(record.getMessage(), library=record.name, exc_info=record.exc_info)


def configure(path: Path, secrets: Callable[[], Secrets], *, echo: bool) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    writer = _Writer(path, secrets, echo)

    def factory(*_: Any) -> _Writer:
        return writer

    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.format_exc_info,
            structlog.processors.LogfmtRenderer(key_order=["time", "level", "event"]),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=factory,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_FromLibraries()], force=True)
    logging.getLogger("arq").setLevel(logging.ERROR)  # It warns of each job that another worker has finished.
