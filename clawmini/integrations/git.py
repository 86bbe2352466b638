"""The git observer: one observation for each branch that others have changed."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from clawmini.core import limits, text
from clawmini.core.content import Observation
from clawmini.core.errors import Refused
from clawmini.integrations.observer import Polled
from clawmini.sandbox.confinement import AGENTS_EMAIL_DOMAIN
from clawmini.sandbox.runner import Exit

Git = Callable[[list[str], str], Awaitable[Exit]]  # Its arguments and its input.

_COUNTED_COMMITS = 50_000
_MEASURED_COMMITS = 500
_CHARACTERS = 200
_LOG = ["log", "--ignore-missing", "--stdin", "--no-show-signature", "--no-notes", "--no-color", "--encoding=UTF-8"]
_NUMBERS = ["--numstat", "--root", "--no-renames", "--no-relative", "--no-ext-diff", "--no-textconv"]


class _Cursor(msgspec.Struct):
    """`since` is the time of the last change, in seconds."""

    since: int
    branches: dict[str, str]


def _lines(file: Path) -> Iterator[str]:
    with file.open("rb") as output:
        yield from (line.decode(errors="replace").removesuffix("\n") for line in output)


def _short(said: str) -> str:
    return text.shorten(text.visible(said[: _CHARACTERS + 1]), _CHARACTERS)


class GitObserver:
    """`ignored` are the addresses of more authors or committers whose commits are left out."""

    def __init__(self, git: Git, ignored: list[str], now: int) -> None:
        self._git = git
        self._ignored = {address.lower() for address in ignored}
        self._now = now // 1000

    async def _output(self, arguments: list[str], revisions: list[str]) -> Path:
        ended = await self._git(arguments, "".join(f"{revision}\n" for revision in revisions))
        complaint = ended.stderr.text(500).strip().partition("\n")[0].removeprefix("fatal: ")
        if ended.succeeded:
            return ended.stdout.file()
        if "not a git repository" in complaint:
            raise Refused("That is not a git repository. Give one's folder, such as ~/projects/site.")
        if "execvp git" in complaint:
            raise Refused("The sandbox has no git. Install it with your system's package manager.")
        how = "took too long" if ended.how == "timed_out" else ended.describe()
        raise Refused(f"git {how}{f' ({_short(complaint)})' if complaint else ''}. Check the repository with git fsck.")

    async def poll(self, cursor: Any) -> Polled:
        listing = ["for-each-ref", f"--count={limits.OBSERVED_BRANCHES + 1}", "--format=%(objectname) %(refname)"]
        output = await self._output([*listing, "refs/heads"], [])
        refs = (line.partition(" refs/heads/") for line in _lines(output))
        branches = {name: commit for commit, _, name in refs}
        if len(branches) > limits.OBSERVED_BRANCHES or output.stat().st_size > limits.BRANCH_LIST_BYTES:
            most = f"{limits.OBSERVED_BRANCHES:,}, whose list may take {text.size(limits.BRANCH_LIST_BYTES)}"
            raise Refused(f"It has too many branches: the limit is {most}. Delete some, or watch a clone of it.")
        before = msgspec.convert(cursor, _Cursor | None)
        if before and before.branches == branches:
            return Polled(cursor, [])
        found = await self._changes(before, branches) if before else []
        return Polled(msgspec.to_builtins(_Cursor(self._now, branches)), found)

    async def _changes(self, before: _Cursor, branches: dict[str, str]) -> list[Observation]:
        changed = [name for name in {**branches, **before.branches} if branches.get(name) != before.branches.get(name)]
        found = [await self._change(before, name, branches) for name in changed[: limits.BRANCHES_IN_A_POLL]]
        if rest := changed[limits.BRANCHES_IN_A_POLL :]:
            names = [_short(name) for name in rest[: limits.OBSERVED_FILES]]
            summary = f"{len(rest):,} more branches changed"
            found.append(Observation(summary, (", ".join(names),), {"change": "many", "branches": names}))
        return [observation for observation in found if observation]

    async def _change(self, before: _Cursor, name: str, branches: dict[str, str]) -> Observation | None:
        old, new, branch = before.branches.get(name), branches.get(name), _short(name)
        facts: dict[str, Any] = {"branch": branch, "from": old, "to": new}
        if new is None:
            heirs = [other for other, commit in branches.items() if commit == old and other not in before.branches]
            fate = f"was deleted, or renamed to {_short(heirs[0])}" if heirs else "was deleted"
            return Observation(f"{branch} {fate}. It was at {str(old)[:10]}", (), {**facts, "change": "deleted"})
        # An exit code of 1 says that it is no ancestor, and any other that the old commit is gone.
        ancestry = (await self._git(["merge-base", "--is-ancestor", old, new], "")).code if old else 0
        change = "forced" if ancestry else "commits" if old else "created"
        known = [old] if change == "commits" else list(before.branches.values())
        recent = [f"--since=@{before.since}"] if ancestry not in (0, 1) else []
        listing = [*_LOG, f"--max-count={_COUNTED_COMMITS}", "--format=%H%x00%ce%x00%ae", *recent]
        output = await self._output(listing, [new, *(f"^{commit}" for commit in known)])
        seen, count, newest = await asyncio.to_thread(self._of_others, output)
        if not count and (seen or change != "forced"):
            return None
        measuring = [*_LOG, "--no-walk=unsorted", "--format=%x00%H%x00%an%x00%s", *_NUMBERS]
        measured = await asyncio.to_thread(_measured, await self._output(measuring, newest)) if newest else _Measured()
        facts |= {"change": change, "commits": count, **msgspec.to_builtins(measured)}
        what = {"commits": "", "created": " is new", "forced": " was rewritten by force"}[change]
        number = ("at least " if seen == _COUNTED_COMMITS else "") + text.count(count, "commit")
        span = f"{old[:10]}..{new[:10]}" if old else f"up to {new[:10]}"
        size = f", {text.count(measured.file_count, 'file')}, +{measured.added:,} -{measured.removed:,}" * bool(count)
        size += f" in the newest {len(newest)}" if count > len(newest) else ""
        return Observation(f"{branch}{what}: {number} ({span}){size}", measured.lines(count), facts)

    def _of_others(self, output: Path) -> tuple[int, int, list[str]]:
        """How many commits there are, how many of them are not an agent's, and the newest of those."""
        seen, count, newest = 0, 0, []
        for line in _lines(output):
            commit, committer, author = [*line.lower().split("\0"), "", ""][:3]
            seen += 1
            if not committer.endswith(f"@{AGENTS_EMAIL_DOMAIN}") and self._ignored.isdisjoint((committer, author)):
                count += 1
                newest += [commit] * (count <= _MEASURED_COMMITS)
        return seen, count, newest


class _Commit(msgspec.Struct):
    commit: str
    author: str
    subject: str


class _File(msgspec.Struct):
    path: str
    added: int = 0
    removed: int = 0


class _Measured(msgspec.Struct, rename="camel"):
    """Lines are summed over the commits, since the agent's own may lie between them."""

    subjects: list[_Commit] = []
    files: list[_File] = []
    file_count: int = 0
    added: int = 0
    removed: int = 0

    def lines(self, commits: int) -> tuple[str, ...]:
        lines = [f"{each.commit[:10]} {each.subject} ({each.author})" for each in self.subjects]
        lines += [f"and {commits - len(self.subjects):,} more commits"] * (commits > len(self.subjects))
        lines += [f"{file.path} +{file.added} -{file.removed}" for file in self.files]
        lines += [f"and {self.file_count - len(self.files):,} more files"] * (self.file_count > len(self.files))
        return tuple(lines)


def _measured(output: Path) -> _Measured:
    found, paths = _Measured(), set[int]()
    files: dict[str, _File] = {}
    for line in _lines(output):
        if line.startswith("\0"):
            if len(found.subjects) < limits.OBSERVED_COMMITS:
                found.subjects.append(_Commit(*map(_short, [*line.split("\0"), "", ""][1:4])))
        elif line.count("\t") >= 2:
            *numbers, path = line.split("\t", 2)
            added, removed = (int(number) if number.isdecimal() else 0 for number in numbers)  # A binary file has "-".
            found.added, found.removed = found.added + added, found.removed + removed
            paths.add(hash(path))
            if path in files or len(files) < limits.OBSERVED_FILES:
                file = files.setdefault(path, _File(_short(path)))
                file.added, file.removed = file.added + added, file.removed + removed
    found.files, found.file_count = list(files.values()), len(paths)
    return found
