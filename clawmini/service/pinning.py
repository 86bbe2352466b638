"""Pinning: fixing, before anybody is asked, everything that an approval will cover. These calls wait for the disk."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from clawmini.config.agents import Agent
from clawmini.config.policies import Policy
from clawmini.config.territory import Territory
from clawmini.core import actions, limits, text
from clawmini.core.content import Action, File, Script
from clawmini.core.errors import NotFound, Refused, TooLarge
from clawmini.core.events import Rule
from clawmini.sandbox import bubblewrap, prefix
from clawmini.sandbox.files import Confined
from clawmini.sandbox.secrets import Secrets
from clawmini.service.runtime import Runtime
from clawmini.store.blobs import digest_of_file

COPIES_NAME = "files"
_FILE_NAME = re.compile(r"[\w.-]{1,64}")
_INTERPRETER = re.compile(r"(ba|da|z|k|fi)?sh|python[\d.]*|node|ruby|perl|php|lua[\d.]*")
_CODE_FOLLOWS = re.compile(r"-[a-z]*[cem]|--eval")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php")


def copies_folder(runtime: Runtime, request_id: str) -> Path:
    return runtime.workspace.staging / "pinned" / request_id


def command_words(runtime: Runtime, request_id: str, action: Action) -> list[str]:
    copies = str(copies_folder(runtime, request_id))
    if action.place == "bubblewrap":
        copies = f"{bubblewrap.SHARED}/{COPIES_NAME}"
    return actions.argv(action, str(runtime.workspace.root), copies)


def find_program(runtime: Runtime, territory: Territory, name: str) -> str | None:
    return shutil.which(name, path=territory.safe_search_path(runtime.host_variables.get("PATH", os.defpath)))


def _starts_like_a_script(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return False


def _script_positions(action: Action) -> list[int]:
    """The arguments that name code: an interpreter's first operand, and any of the policy's own that is named so."""
    words = (action.command, *action.policy_args, *action.args)
    positions = {at for at, word in enumerate(action.policy_args, 1) if word.endswith(_SCRIPT_SUFFIXES)}
    if _INTERPRETER.fullmatch(os.path.basename(action.command)):
        for at, word in enumerate(words[1:], 1):
            if _CODE_FOLLOWS.fullmatch(word):
                break
            if not word.startswith("-"):
                positions.add(at)
                break
    return sorted(at for at in positions if not any(f"{{{{{name}}}}}" in words[at] for name in action.files))


class Pinner:
    """`spend` is told the size of each copy before it is made, and may refuse."""

    def __init__(
        self, runtime: Runtime, territory: Territory, secrets: Secrets, spend: Callable[[int], None] = lambda _: None
    ) -> None:
        self._spend = spend
        self._runtime = runtime
        self._root = runtime.workspace.root
        self._territory = territory
        self._secrets = secrets

    def _refuse_secrets(self, what: str, data: bytes) -> None:
        if self._secrets.appear_in(data):
            raise Refused(f"{what} holds a configured secret, which may not enter the log. Leave it out.")

    def copy(self, path: Path | str, data: bytes) -> File:
        self._refuse_secrets(text.quote(os.path.basename(path)), data)
        self._spend(len(data))
        return File(self._runtime.workspace.relative(path), len(data), self._runtime.blobs.put(data))

    def pin(
        self,
        agent: Agent,
        policy: Policy,
        rule: Rule,
        args: list[str],
        files: dict[str, str],
        directory: str,
        callback: str | None,
    ) -> Action:
        home = Confined(agent.directory)
        if len(files) > limits.REQUEST_FILES:
            raise TooLarge(f"A request may have {limits.REQUEST_FILES} files. Put more into one archive.")
        if bad := next((name for name in files if not _FILE_NAME.fullmatch(name)), None):
            raise Refused(f"{text.quote(bad[:80])} cannot name a file. Use letters and digits: --file report=out.txt")
        start = None
        if rule == "ask" or policy.trust_directory or policy.environment == "sandbox":
            inside = home.inside(prefix.host_path(agent.environment, directory))
            with home.folder(inside):
                start = self._runtime.workspace.relative(agent.directory / inside)
        action = Action(
            command=policy.command,
            policy_args=policy.args,
            args=tuple(args),
            place="host" if policy.environment == "host" else agent.environment.kind,
            environment=agent.environment.name,
            directory=start,
            timeout=policy.timeout,
            description=policy.description,
            callback=callback,
        )
        self._check(action)
        paths = {name: home.inside(prefix.host_path(agent.environment, path)) for name, path in files.items()}
        copies = {
            name: self.copy(agent.directory / path, home.read(path, limits.REQUEST_FILE_BYTES))
            for name, path in paths.items()
        }
        action = replace(action, files=copies)
        action = replace(action, scripts=(*self._program(action), *self._scripts(action, _script_positions(action))))
        if rule != "ask" and action.place == "host" and any(script.copied for script in action.scripts):
            raise Refused(f"An agent can write the script of the policy {policy.name!r}, so it may not run unasked.")
        self._check(action)
        return action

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
        before, after = ((a.command, *a.policy_args, *a.args) for a in (action, edited))
        kept = {s.position: s for s in action.scripts if before[s.position :][:1] == after[s.position :][:1]}
        added = self._scripts(edited, [at for at in _script_positions(edited) if at not in kept])
        edited = replace(edited, scripts=(*kept.values(), *added), changes=tuple(changes))
        self._check(edited)
        return edited

    def _check(self, action: Action) -> None:
        actions.check_runnable(command_words(self._runtime, "X" * 6, action))
        if action.callback:
            actions.check_runnable([action.callback])
        self._refuse_secrets("An argument", "\0".join([*action.args, action.callback or ""]).encode())

    def _program(self, action: Action) -> list[Script]:
        """The system's own binaries are not pinned: an upgrade is no change of what was approved."""
        if "/" not in action.command:
            found = find_program(self._runtime, self._territory, action.command) if action.place == "host" else None
            return [self._script(action, 0, Path(found))] if found and _starts_like_a_script(Path(found)) else []
        path = Path(os.path.normpath(self._root / action.command))
        if not os.path.lexists(path):
            raise NotFound(f"The policy's program {path} does not exist. Ask the user to mend the policy.")
        if self._territory.contains(path) or path.is_relative_to(self._root) or _starts_like_a_script(path):
            return [self._script(action, 0, path)]
        return []

    def _scripts(self, action: Action, positions: list[int]) -> list[Script]:
        words = (action.command, *action.policy_args, *action.args)
        scripts = []
        for at in positions:
            if action.directory is None and not words[at].startswith("/"):
                continue
            path = self._root / (action.directory or "") / words[at]
            if action.place != "host" and at > len(action.policy_args) and not self._is_own(action, path):
                continue  # An agent must not get a file of the host's copied into its sandbox by naming it.
            if os.path.isfile(path) or (at == 1 and self._territory.contains(path)):
                scripts.append(self._script(action, at, path))
        return scripts

    def _is_own(self, action: Action, path: Path) -> bool:
        return Path(os.path.normpath(path)).is_relative_to(self._root / (action.directory or ""))

    def _script(self, action: Action, position: int, path: Path) -> Script:
        plain = Path(os.path.normpath(path))
        if self._territory.contains(path):
            data = Confined(Path("/")).read(str(plain), limits.REQUEST_FILE_BYTES)
            return Script(position, self.copy(plain, data), copied=True)
        try:
            size = path.stat().st_size
            if position and not 0 < size <= limits.REQUEST_FILE_BYTES:
                raise TooLarge(f"The script {text.quote(str(path))} is empty, or too large to pin.")
            if action.place != "host":  # The sandbox cannot see it where it lies.
                return Script(position, self.copy(plain, path.read_bytes()), copied=True)
            return Script(position, File(self._runtime.workspace.relative(path), size, digest_of_file(path)))
        except OSError as error:
            raise Refused(f"The script {text.quote(str(path))} cannot be read: {error.strerror}.") from None
