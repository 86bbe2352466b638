"""Markdown files that begin with YAML between two lines of `---`, as profiles and skills do."""

import re
from pathlib import Path

from clawmini.config import documents
from clawmini.config.documents import Document
from clawmini.core import limits, text
from clawmini.core.errors import SettingsError

_FRONT_MATTER = re.compile(r"\A(\s*---)[ \t]*(\n.*?)^(?:---|\.\.\.)[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_EXAMPLE = "Begin it with a line ---, then `name: NAME` and `description: TEXT`, then another line ---."


def read_text(path: Path, kind: str) -> str:
    try:
        if not path.is_file() or path.stat().st_size > limits.PROFILE_BYTES:
            raise SettingsError(f"{path}: a {kind} is a text file of up to {text.size(limits.PROFILE_BYTES)}.")
        return documents.decode(path.read_bytes())
    except OSError as error:
        raise documents.unreadable(path, error) from None


def read(path: Path, kind: str) -> tuple[Document, str]:
    """The front matter, and the text below it."""
    found = _FRONT_MATTER.match(read_text(path, kind))
    if found is None or "\0" in found[0]:
        raise SettingsError(f"{path}: it is not text with front matter. {_EXAMPLE}")
    written = "\n" * found[1].count("\n") + found[2]  # So that a finding has the file's own line.
    written = written.replace("\u00a0", " ")  # Text that was copied from a web page has such spaces.
    if not written.strip():
        raise SettingsError(f"{path}: its front matter is empty. {_EXAMPLE}")
    return documents.parse(path, written), found[3].strip()
