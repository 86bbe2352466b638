"""The settings that Git would obey for a staged command, where the agent can write them. This waits for the disk."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from clawmini.core import limits, text
from clawmini.core.errors import Refused, TooLarge
from clawmini.guard.wrappers import Argv
from clawmini.sandbox.files import Confined
from clawmini.sandbox.secrets import REDACTED, Secrets

_INCLUDE = re.compile(r"\[\s*include", re.IGNORECASE)
# These hide no character that a shell acts on, and no host.
_PASSWORD = re.compile(r"(https?://(?:[\w.-]*:)?)[\w.~%-]+(?=@)|(authorization: \w+ )[\w.+/=-]+", re.I | re.ASCII)
_BEFORE_A_PLACE = ("-C", "--git-dir", "--chdir")


def _places_named(invocations: Iterable[Argv]) -> Iterator[str]:
    for program, *words in invocations:
        if program in ("cd", "pushd"):
            yield from words[-1:]
        elif program in ("git", "env"):
            parts = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
            yield from (word for option, word in pairwise(parts) if option in _BEFORE_A_PLACE)


class _Search:
    def __init__(self, home: Confined) -> None:
        self.found: dict[str, str] = {}
        self.places: dict[str, None] = {}
        self._home = home

    def _folder(self, path: str) -> str | None:
        """Where the path leads, if that is a folder in the agent's directory. Nothing is read through a link."""
        whole = self._home.base / path
        if not os.path.isdir(whole):
            return None
        real = Path(os.path.realpath(whole))
        return str(real.relative_to(self._home.base)) if real.is_relative_to(self._home.base) else None

    def _read(self, place: str, name: str) -> str | None:
        path = posixpath.normpath(posixpath.join(place, name))
        if path not in self.found and self._home.exists(path):
            self.found[path] = self._home.read(path, limits.GIT_SETTINGS_BYTES).decode(errors="replace")
            if re.search("[\0\ufffd]", self.found[path]):  # Git would read it otherwise than it is shown.
                raise Refused(f"{text.quote(path)} is not plain text, so a card cannot show it. Save it as UTF-8.")
            if sum(map(len, self.found.values())) > limits.GIT_SETTINGS_BYTES:
                raise TooLarge(f"A card shows up to {text.size(limits.GIT_SETTINGS_BYTES)} of Git's settings.")
        return self.found.get(path)

    def _settings(self, place: str) -> None:
        for name in ("config", "config.worktree"):
            if _INCLUDE.search(self._read(place, name) or ""):
                path = text.quote(posixpath.join(place, name))
                raise Refused(f"{path} includes other files, which a card cannot show. Put their settings into it.")
        for older in ("remotes", "branches"):  # Git still finds remotes in these.
            if folder := self._folder(posixpath.join(place, older)):
                with self._home.folder(folder) as descriptor, os.scandir(descriptor) as entries:
                    if next(entries, None):
                        raise Refused(f"A card cannot show the remotes in {text.quote(folder)}. Use `git remote add`.")

    def visit(self, path: str) -> None:
        """A folder, and those around it, in which Git looks next."""
        place = self._folder(path)
        if place is None or place in self.places:
            return
        self.places[place] = None
        if len(self.places) > limits.GIT_FOLDERS:
            raise TooLarge(f"Git's settings are looked for in up to {limits.GIT_FOLDERS} folders. Name fewer.")
        dot_git = posixpath.join(place, ".git")
        if self._folder(dot_git):
            self.visit(dot_git)
        elif pointer := self._read(place, ".git"):
            self.visit(posixpath.join(place, pointer.removeprefix("gitdir: ").rstrip("\r\n")))
        if self._home.exists(posixpath.join(place, "HEAD")):
            self._settings(place)
            pointer = (self._read(place, "commondir") or "").rstrip("\r\n")
            if pointer and (common := self._folder(posixpath.join(place, pointer))):
                self._settings(common)
        self.visit(posixpath.dirname(place))


def find(home: Confined, start: str, invocations: Iterable[Argv], secrets: Secrets) -> dict[str, str]:
    """Each file's text without its passwords, by its path in `home`, for `start` and the folders that are gone into."""
    search = _Search(home)
    search.visit(start)
    for named in _places_named(invocations):
        for place in list(search.places):  # Any earlier `cd` may have failed, or held only in a subshell.
            search.visit(posixpath.join(place, named))
    return {
        secrets.redact(os.fsencode(path).decode(errors="backslashreplace")): _PASSWORD.sub(
            lambda found: (found[1] or found[2]) + REDACTED, secrets.redact(written)
        )
        for path, written in search.found.items()
    }
