"""Turning environments on and off, and running their hooks."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from typing import Any, Literal

from clawmini.config import documents
from clawmini.config.atomic import one_change_at_a_time
from clawmini.config.changing import changing
from clawmini.config.environments import BUBBLEWRAP, NONE, Environment, load_environment
from clawmini.config.jsonc import KeyPath
from clawmini.config.reader import Reader
from clawmini.config.settings import Settings
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core import limits, text
from clawmini.core.errors import Refused
from clawmini.sandbox.confinement import SHELL
from clawmini.sandbox.secrets import Secrets

_COMPLAINT_BYTES = 1000


def _written(workspace: Workspace) -> dict[str, Any] | None:
    document = documents.read(workspace.settings_file)
    mappings = document.data.get("environments") if document else None
    return mappings if isinstance(mappings, dict) else None


def _mappings(workspace: Workspace) -> dict[str, Any]:
    return _written(workspace) or {}


def mapped_paths(workspace: Workspace) -> list[str]:
    """As they are written, which is how `disable` takes them."""
    return list(_mappings(workspace))


def listing(workspace: Workspace) -> list[dict[str, Any]]:
    """Each mapping in force, with the one that covers what the settings leave out."""
    settings = SettingsSource(workspace).current()
    written = {workspace.absolute(path): path for path in _mappings(workspace)}
    return [
        {
            "path": written.get(environment.mapped, "./"),
            "name": environment.name,
            "agents": sorted(
                agent.id for agent in settings.agents.values() if agent.environment.mapped == environment.mapped
            ),
        }
        for environment in sorted(settings.environments, key=lambda environment: environment.mapped)
    ]


def enable(workspace: Workspace, name: str, path: str, *, fork: bool) -> None:
    """The `init` hook may take minutes, so other changes go on meanwhile. If it fails, only this one is undone."""
    mapped = workspace.absolute(path)
    load_environment(Reader(workspace, {}), name, mapped)
    own = workspace.environments / name / "env.json"
    template = workspace.templates / "environments" / name
    with changing(workspace, workspace.settings_file, own):
        is_new = name != NONE and documents.locate(own) is None
        if is_new and fork and template.is_dir():
            shutil.copytree(template, own.parent, dirs_exist_ok=True)
        elif is_new and (fork or name != BUBBLEWRAP):
            documents.edit(own, {("extends",): name})
        before = _written(workspace)
        changes = {key: documents.REMOVE for key in before or () if workspace.absolute(key) == mapped} | {path: name}
        documents.edit(workspace.settings_file, {("environments", key): it for key, it in changes.items()})
        settings = SettingsSource(workspace).current()
    try:
        run_hook(workspace, settings, next(env for env in settings.environments if env.mapped == mapped), "init")
    except BaseException:
        with one_change_at_a_time(workspace.folder):
            if _mappings(workspace).get(path) == name:
                _put_back(workspace, before, list(changes))
            if is_new and name not in _mappings(workspace).values():
                own.unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    own.parent.rmdir()
        raise


def _put_back(workspace: Workspace, before: dict[str, Any] | None, paths: list[str]) -> None:
    old: dict[KeyPath, Any] = {("environments", path): (before or {}).get(path, documents.REMOVE) for path in paths}
    if before is None and list(_mappings(workspace)) == paths:  # {} would mean no sandbox.
        old = {("environments",): documents.REMOVE}
    documents.edit(workspace.settings_file, old)


def disable(workspace: Workspace, path: str) -> bool:
    """Return whether there was such a mapping. The last one takes the key with it, since {} would mean no sandbox."""
    mappings = _mappings(workspace)
    if path not in mappings:
        return False
    with changing(workspace, workspace.settings_file):
        key = ("environments", path) if len(mappings) > 1 else ("environments",)
        documents.edit(workspace.settings_file, {key: documents.REMOVE})
    return True


def go_without_sandbox(workspace: Workspace) -> None:
    """Map `none` wherever bubblewrap is in force."""
    environments = SettingsSource(workspace).current().environments
    confined = {environment.mapped for environment in environments if environment.kind == "bubblewrap"}
    mappings = {"./": BUBBLEWRAP} if workspace.root in confined else {}
    mappings |= _mappings(workspace)
    mappings = {path: NONE if workspace.absolute(path) in confined else name for path, name in mappings.items()}
    documents.edit(workspace.settings_file, {("environments",): {} if set(mappings.values()) == {NONE} else mappings})


def run_hook(
    workspace: Workspace, settings: Settings, environment: Environment, hook: Literal["init", "up", "down"]
) -> None:
    """A hook is not run under a keeper, because `up` is there to leave something running."""
    command: str | None = getattr(environment.file, hook)
    if not command:
        return
    subject = f"The `{hook}` hook of the environment {environment.name!r}"
    settings.check_host_command(workspace, subject, command, environment.mapped)
    environment.mapped.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile() as output:
        try:
            code = subprocess.run(
                [SHELL, "-c", command],
                cwd=environment.mapped,
                env={**os.environ, "ENV_DIR": str(environment.folders[0])},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=limits.ACTION_SECONDS,
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            raise Refused(f"{subject} did not end in {text.duration(limits.ACTION_SECONDS)}. Mend it.") from None
        if code != 0:
            output.seek(max(0, output.seek(0, os.SEEK_END) - _COMPLAINT_BYTES))
            complaint = Secrets().including(os.environ).redact(output.read().decode(errors="replace")).strip()
            raise Refused(
                f"{subject} exited with code {code}. Mend it in {environment.folders[0]}.\n{complaint}".strip()
            )
