"""The user's Atuin history, through Atuin's own commands alone, so that its filters hold."""

import contextlib
import os
import shutil
import subprocess
import uuid
from typing import NamedTuple

from clawmini.core.errors import Refused

_RECORD_SECONDS = 30  # The end of an entry may also sync.
_SEARCH_SECONDS = 10
_MOST_FOUND = 200
_UNKNOWN_STATUS = -1


class Entry(NamedTuple):
    """The user's own has no `agent`."""

    command: str
    directory: str
    exit_code: int | None
    seconds: float
    agent: str | None = None


class Atuin:
    def __init__(self, program: str) -> None:
        self._program = program
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("ATUIN_HISTORY_")}
        self._env.pop("ATUIN_QUERY", None)
        self._env.setdefault("ATUIN_SESSION", uuid.uuid4().hex)  # It does not search without one.

    @classmethod
    def find(cls) -> "Atuin | None":
        """A relative entry of PATH could name an agent's directory."""
        folders = os.pathsep.join(folder for folder in os.get_exec_path() if folder.startswith("/"))
        return cls(program) if (program := shutil.which("atuin", path=folders)) else None

    def _call(self, *words: str, seconds: float, env: dict[str, str], may_find_nothing: bool = False) -> str:
        try:
            done = subprocess.run(
                [self._program, *words],
                cwd="/",
                env={**self._env, **env},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=seconds,
                start_new_session=True,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Refused(f"Atuin did not answer in {seconds} s.") from None
        except OSError as error:
            raise Refused(f"Atuin could not be run: {error.strerror}.") from None
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
        if done.returncode and (cause or not may_find_nothing):
            raise Refused(f"Atuin failed ({cause or f'exit {done.returncode}'}).")
        return done.stdout.decode(errors="replace")

    def record(self, entry: Entry) -> None:
        if "\0" in entry.command + entry.directory:
            return
        # It takes the directory from PWD, so it need not be run in an agent's. An older Atuin would refuse --author.
        env = {"PWD": entry.directory}
        if entry.agent:
            env |= {"ATUIN_HISTORY_AUTHOR": f"clawmini:{entry.agent}", "ATUIN_HISTORY_AUTHOR_KIND": "agent"}
        # What its filters drop gets no id.
        if entry_id := self._call("history", "start", "--", entry.command, seconds=_RECORD_SECONDS, env=env).strip():
            status = _UNKNOWN_STATUS if entry.exit_code is None else entry.exit_code
            ending = (f"--exit={status}", f"--duration={max(1, int(entry.seconds * 1e9))}")
            self._call("history", "end", *ending, "--", entry_id, seconds=_RECORD_SECONDS, env=env)

    def search(self, prefix: str) -> tuple[list[str], list[str]]:
        """The user's own commands, and those that only agents ran, each newest first.

        Atuin ignores case and has wildcards, so some may not begin with the prefix.
        """
        with contextlib.suppress(Refused):
            own, agents = (self._search(prefix, "--author", group) for group in ("$all-user", "$all-agent"))
            if any(own + agents):
                return own, [command for command in agents if command not in own]
        return self._search(prefix), []  # An Atuin that knows no authors refuses the option, or searches for it.

    def _search(self, prefix: str, *filters: str) -> list[str]:
        how = ("--search-mode", "prefix", "--filter-mode", "global", "--limit", str(_MOST_FOUND), *filters)
        query = ("--", prefix.replace("\0", "")) if prefix else ()
        words = ("search", *how, "--cmd-only", "--print0", *query)
        return self._call(*words, seconds=_SEARCH_SECONDS, env={}, may_find_nothing=True).split("\0")[::-1]
