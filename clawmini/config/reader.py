"""One pass over the settings files, which remembers what it looked at so that a change is cheap to notice."""

import hashlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from clawmini.config import documents
from clawmini.config.documents import Document
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused, SettingsError

Loaded = TypeVar("Loaded")

_CLOCK_TICK_NS = 20_000_000


@dataclass(frozen=True)
class Problem:
    """A finding in the settings. A fatal one stops a start."""

    message: str
    fatal: bool = False


def _signature(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ctime_ns, found.st_size, found.st_ino


def _is_absent(path: Path) -> bool:
    """Not a link that leads nowhere yet, and not merely out of reach."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


class Reader:
    def __init__(self, workspace: Workspace, last_good: dict[str, Any]) -> None:
        self.workspace = workspace
        self.problems: list[Problem] = []
        self.safety_digests: dict[str, str] = {}
        self._last_good = last_good
        self.watched: dict[Path, None] = {}  # A set, in order.
        self._seen: dict[str, tuple[int, int, int] | None] = {}
        self._too_fresh = False

    def watch(self, path: Path) -> None:
        if path in self.watched:
            return
        self.watched[path] = None
        signature = _signature(str(path))
        if signature is None and path.parent in self.watched and _is_absent(path):
            return  # Making it would change its folder, and every message looks at all that is seen.
        self._seen[str(path)] = signature
        # A second write within one tick of the file system's clock would leave the signature as it is.
        self._too_fresh |= signature is not None and abs(time.time_ns() - signature[0]) < _CLOCK_TICK_NS

    def is_stale(self) -> bool:
        return self._too_fresh or any(_signature(path) != seen for path, seen in self._seen.items())

    def document(self, path: Path, *, safety: bool = False) -> Document | None:
        self.watch(path.parent)
        self.watch(documents.locate(path) or path)
        document = documents.read(path)
        if document and safety:
            self.record_safety(self.workspace.relative(document.path), document.text)
        return document

    def record_safety(self, name: str, text: str) -> None:
        self.safety_digests[name] = hashlib.sha256(text.encode()).hexdigest()

    def warn(self, message: str, *, fatal: bool = False) -> None:
        message = message.encode(errors="backslashreplace").decode()  # A file's name need not be UTF-8.
        if Problem(message, fatal) not in self.problems:
            self.problems.append(Problem(message, fatal))

    def keep(self, unit: str, load: Callable[[], Loaded], *, fatal: bool) -> Loaded:
        """Load one unit of the settings. If it is broken, note that and give its last good form, or raise."""
        others, self.safety_digests = self.safety_digests, {}
        try:
            self._last_good[unit] = load(), self.safety_digests
        except Refused as error:
            if unit not in self._last_good:
                self.warn(str(error), fatal=fatal)
                raise SettingsError(str(error)) from None
            self.warn(f"{error} Until then, the last good settings stay in force.", fatal=fatal)
        finally:
            self.safety_digests = others
        loaded, digests = self._last_good[unit]
        self.safety_digests |= digests  # They stand for the rules in force, which a broken file is not.
        return cast(Loaded, loaded)
