"""Pinning: fixing, before anybody is asked, everything that an approval will cover. These calls wait for the disk."""

import codecs
import contextlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from clawmini.config.agents import Agent
from clawmini.config.policies import Policy
from clawmini.config.territory import Territory
from clawmini.config.workspace import Workspace
from clawmini.core import actions, limits, text
from clawmini.core.content import Action, File, Script
from clawmini.core.errors import NotFound, Refused, TooLarge
from clawmini.core.events import Rule
from clawmini.core.requests import ID_LENGTH
from clawmini.sandbox import bubblewrap, prefix
from clawmini.sandbox.files import Confined
from clawmini.sandbox.secrets import Secrets
from clawmini.service.approvals import interpreters
from clawmini.service.runtime import Runtime
from clawmini.store.blobs import digest_of_file

COPIES_NAME = "files"
_FILE_NAME = re.compile(r"[\w.-]{1,64}")


def all_copies(workspace: Workspace) -> Path:
    return workspace.staging / "pinned"


def copies_folder(runtime: Runtime, request_id: str) -> Path:
    return all_copies(runtime.workspace) / request_id


def command_words(runtime: Runtime, request_id: str, action: Action) -> list[str]:
    copies = str(copies_folder(runtime, request_id))
    if action.place == "bubblewrap":
        copies = f"{bubblewrap.SHARED}/{COPIES_NAME}"
    return actions.argv(action, str(runtime.workspace.root), copies)


def search_path(runtime: Runtime, territory: Territory) -> str:
    return territory.safe_search_path(runtime.host_variables.get("PATH", os.defpath))


def find_program(territory: Territory, path: str, name: str) -> str | None:
    found = shutil.which(name, path=path)
    if found and territory.contains(Path(found)):
        raise Refused(
            f"The program {text.quote(found)} is a link to where an agent can write. "
            "Ask the user to put the program itself there."
        )
    return found


def _first_line(path: Path) -> bytes:
    try:
        if not (path.is_file() and path.stat().st_size):  # Reading a FIFO, or some files of /proc, never ends.
            return b""
        with path.open("rb") as file:
            return file.readline(512)
    except OSError:
        return b""


def _words(action: Action) -> tuple[str, ...]:
    return (action.command, *action.policy_args, *action.args)


def _script_positions(action: Action) -> list[int]:
    """A script that is given as {{name}} is pinned already."""
    words = _words(action)
    positions = interpreters.script_positions(words)
    return [at for at in positions if not any(f"{{{{{name}}}}}" in words[at] for name in action.files)]


def _name_fault(workspace: Workspace, name: str) -> str | None:
    """A name that is merely not on this PATH may be on that of the policies role, which can run elsewhere."""
    if len(name.split()) > 1:
        return f"`command` is one program, and no shell reads {name!r}. What follows the program belongs in `args`."
    if (script := workspace.policy_scripts / name).is_file():
        return f'{name!r} is looked up on PATH. For the script, write "./{workspace.relative(script)}".'
    return None


def _file_fault(path: Path, *, runs_in_place: bool) -> str | None:
    if not path.is_file():
        return "is not a file."
    if runs_in_place and not os.access(path, os.X_OK):
        return "is not executable, and needs `chmod +x`."
    with contextlib.suppress(OSError), path.open("rb") as file:
        line = file.readline(1024)
        if line.startswith(codecs.BOM_UTF8) or (line.startswith(b"#!") and line.endswith(b"\r\n")):
            return "has Windows line ends or a byte order mark, and must be saved as plain UTF-8 with LF."
    return None


class Pinner:
    """Pins for one agent. `spend` is told the size of each copy before it is made, and may refuse."""

    def __init__(
        self, runtime: Runtime, agent: Agent, secrets: Secrets, spend: Callable[[int], None] = lambda _: None
    ) -> None:
        self._spend = spend
        self._runtime = runtime
        self._root = runtime.workspace.root
        self._territory = runtime.settings.current().territory
        self._agent = agent
        self._secrets = secrets

    def _refuse_secrets(self, what: str, data: bytes) -> None:
        if self._secrets.appear_in(data):
            raise Refused(f"{what} holds a configured secret, which may not enter the log. Leave it out.")

    def copy(self, path: Path | str, data: bytes) -> File:
        self._refuse_secrets("A file's name", os.fsencode(path))
        self._refuse_secrets(text.quote(os.path.basename(path)), data)
        self._spend(len(data))
        return File(self._runtime.workspace.relative(path), len(data), self._runtime.blobs.put(data))

    def take(self, path: str) -> File:
        """Copy a file that the request names."""
        home = Confined(self._agent.directory)
        inside = home.inside(prefix.host_path(self._agent.environment, path))
        return self.copy(home.base / inside, home.read(inside, limits.REQUEST_FILE_BYTES))

    def pin(
        self, policy: Policy, rule: Rule, args: list[str], files: dict[str, str], directory: str, callback: str | None
    ) -> Action:
        agent = self._agent
        if len(files) > limits.REQUEST_FILES:
            raise TooLarge(f"A request may have {limits.REQUEST_FILES} files. Put more into one archive.")
        if bad := next((name for name in files if not _FILE_NAME.fullmatch(name)), None):
            raise Refused(f"{text.quote(bad[:80])} cannot name a file. Use letters and digits: --file report=out.txt")
        is_trusted = rule == "ask" or policy.trust_directory or policy.environment == "sandbox"
        action = Action(
            command=policy.command,
            policy_args=policy.args,
            args=tuple(args),
            place="host" if policy.environment == "host" else agent.environment.kind,
            environment=agent.environment.name,
            directory=self._start(directory) if is_trusted else None,
            timeout=policy.timeout,
            description=self._secrets.redact(policy.description),
            callback=callback,
        )
        self._check(action)
        action = replace(action, files={name: self.take(path) for name, path in files.items()})
        action = replace(action, scripts=(*self._program(action), *self._scripts(action, _script_positions(action))))
        if rule != "ask" and action.place == "host" and self._runs_agents_code(action):
            raise Refused(
                f"An agent can write the script of the policy {policy.name!r}, so it may not run unasked. "
                f"Ask the user to move the script, or to remove {rule}."
            )
        self._check(action)
        return action

    def _start(self, directory: str) -> str:
        # The caller knows its directory only by the real path, and an unconfined agent's may be named through a link.
        home = Confined(self._agent.directory.resolve())
        try:
            inside = home.inside(prefix.host_path(self._agent.environment, directory))
            with home.folder(inside):
                self._refuse_secrets("The directory's name", os.fsencode(inside))
                return self._runtime.workspace.relative(home.base / inside)
        except Refused as refusal:
            raise Refused(f"A request runs in the directory that it is made from. {refusal}") from None

    def _runs_agents_code(self, action: Action) -> bool:
        """With nobody to judge it, a file of the policy's own that is only named like a script counts too."""
        named = [word for word in action.policy_args if word.endswith(interpreters.SCRIPT_SUFFIXES)]
        paths = [self._path(action, word) for word in named if not word.startswith("-")]
        return any(script.copied for script in action.scripts) or any(
            path and self._territory.contains(path) for path in paths
        )

    def edit(self, action: Action, args: list[str] | None, files: dict[str, bytes]) -> Action | None:
        """The action with the user's changes, or None if they change nothing."""
        edited, changes = action, []
        if args is not None and tuple(args) != action.args:
            changes.append(f"the arguments are now {text.command_line(args) or 'none'}")
            edited = replace(edited, args=tuple(args))
        for name, data in files.items():
            if name not in action.files:
                raise NotFound(f"The request has no file {name!r}. It has: {', '.join(action.files) or 'none'}.")
            if len(data) > limits.REQUEST_FILE_BYTES:
                raise TooLarge(f"The file {name!r} is over the limit of {text.size(limits.REQUEST_FILE_BYTES)}.")
            if (copy := self.copy(action.files[name].path, data)) != action.files[name]:
                changes.append(
                    f"the file {name} was changed, to {text.count(copy.size, 'byte')}, SHA-256 {copy.digest}"
                )
                edited = replace(edited, files={**edited.files, name: copy})
        if not changes:
            return None
        self._check(edited)
        # A script that the user was shown stays as it was shown, even where the edit has moved it along the line.
        shown = {_words(action)[script.position]: script for script in action.scripts if script.position}
        scripts = [script for script in action.scripts if script.position == 0]
        for at in _script_positions(edited):
            kept = shown.get(_words(edited)[at])
            scripts += [replace(kept, position=at)] if kept else self._scripts(edited, [at])
        edited = replace(edited, scripts=tuple(scripts), changes=tuple(changes))
        self._check(edited)
        return edited

    def _check(self, action: Action) -> None:
        actions.check_runnable(command_words(self._runtime, "X" * ID_LENGTH, action))
        if action.callback:
            actions.check_runnable([action.callback])
        self._refuse_secrets("An argument", "\0".join([*action.args, action.callback or ""]).encode())
        if self._secrets.appear_in("\0".join([action.command, *action.policy_args]).encode()):
            raise Refused(
                "The policy's own command line holds a configured secret, which may not enter the log. "
                "Ask the user for a script that reads it from a variable."
            )

    def _program(self, action: Action) -> list[Script]:
        """The system's own binaries are not pinned: an upgrade is no change of what was approved."""
        if "/" not in action.command:
            folders = search_path(self._runtime, self._territory)
            found = find_program(self._territory, folders, action.command) if action.place == "host" else None
            if not found and (fault := _name_fault(self._runtime.workspace, action.command)):
                raise Refused(f"The policy cannot run: {fault} Ask the user to mend the policy.")
            return [self._script(action, 0, Path(found))] if found and _first_line(Path(found))[:2] == b"#!" else []
        path = Path(os.path.normpath(self._root / action.command))
        if not os.path.lexists(path):
            raise NotFound(f"The policy's program {path} does not exist. Ask the user to mend the policy.")
        if not self._territory.contains(path) and (fault := _file_fault(path, runs_in_place=action.place == "host")):
            raise Refused(f"The policy's program {path} {fault} Ask the user to mend that.")
        if self._territory.contains(path) or path.is_relative_to(self._root) or _first_line(path)[:2] == b"#!":
            return [self._script(action, 0, path)]
        return []

    def _path(self, action: Action, word: str) -> Path | None:
        """What an argument names, or None if that is in the new, empty directory."""
        if action.directory is None and not word.startswith("/"):
            return None
        return self._root / (action.directory or "") / word

    def _scripts(self, action: Action, positions: list[int]) -> list[Script]:
        scripts = []
        for at in positions:
            word = _words(action)[at]
            path = self._path(
                action, word if action.place == "host" else prefix.host_path(self._agent.environment, word)
            )
            if path is None:
                continue
            is_writable = self._territory.contains(path)
            is_own = Path(os.path.normpath(path)).is_relative_to(self._agent.directory.resolve())
            if at > len(action.policy_args) and not is_own:
                # An agent must not get a file that it cannot read copied, into its sandbox or the log, by naming it.
                if action.place != "host":
                    continue
                if is_writable:
                    raise Refused(
                        f"The script {text.quote(word[:200])} lies outside the agent's directory. Use one inside it."
                    )
            if is_writable or (os.path.isfile(path) and not _first_line(path).startswith(b"\x7fELF")):
                scripts.append(self._script(action, at, path))
        return scripts

    def _refuse_agents_interpreter(self, script: Path) -> None:
        line = os.fsdecode(_first_line(script))
        if line.startswith("#!") and (named := self._territory.named_in(line[2:], self._root)):
            raise Refused(
                f"The first line of {text.quote(str(script))} runs {text.quote(str(named))}, which an agent can write. "
                "Ask the user to name another interpreter."
            )

    def _script(self, action: Action, position: int, path: Path) -> Script:
        plain = Path(os.path.normpath(path))
        if self._territory.contains(path):
            data = Confined(Path("/")).read(str(plain), limits.REQUEST_FILE_BYTES)
            return Script(position, self.copy(plain, data), copied=True)
        try:
            size = path.stat().st_size
            if not path.is_file():
                raise Refused(f"The script {text.quote(str(path))} is not a regular file. Name a plain file.")
            if position and not 0 < size <= limits.REQUEST_FILE_BYTES:
                raise TooLarge(f"The script {text.quote(str(path))} is empty, or too large to pin.")
            if action.place != "host":  # The sandbox cannot see it where it lies.
                return Script(position, self.copy(plain, path.read_bytes()), copied=True)
            self._refuse_agents_interpreter(path)
            return Script(position, File(self._runtime.workspace.relative(path), size, digest_of_file(path)))
        except OSError as error:
            raise Refused(f"The script {text.quote(str(path))} cannot be read: {error.strerror}.") from None
