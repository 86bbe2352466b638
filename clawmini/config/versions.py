"""Telling whether a settings file is still as it was when a form was made from it."""

from pathlib import Path

from clawmini.config import documents
from clawmini.core.errors import Conflict


def version_of(path: Path) -> str:
    """It is no digest, against which a password in the file could be guessed."""
    found = documents.locate(path)
    if found is None or not found.exists():
        return "none"
    status = found.stat()
    return f"{status.st_ino:x}-{status.st_mtime_ns:x}-{status.st_size:x}"


def check_unchanged(path: Path, version: str) -> None:
    if version_of(path) != version:
        raise Conflict(
            f"{path.name} has changed since this page was loaded, so nothing was saved. "
            "Load the page again to see it as it is now, and repeat your change."
        )
