"""A user's own environment: filling in the placeholders of its `prefix` and its `env`."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from clawmini.config.environments import Environment
from clawmini.config.quoting import quoting_at

_PLACEHOLDER = re.compile(r"\{(COMMAND|ENV_ARGS|WORKSPACE_DIR|AGENT_DIR|HOME_DIR|PATH)\}|\{ENV_DIR\}(/[\w./-]+)?")


def _support_path(environment: Environment, sub_path: str | None) -> str:
    return str(environment.support_file((sub_path or "").lstrip("/")))


def _escaped(value: str, quote: str) -> str:
    if quote == "'":
        return value.replace("'", "'\\''")
    return re.sub(r'([\\"$`])', r"\\\1", value) if quote else shlex.quote(value)


def wrap(environment: Environment, command: str, names: Iterable[str], directory: Path, *, splice: bool) -> str:
    """The shell text that runs `command` in the environment.

    A {COMMAND} inside quotes takes the user's own command as it is, if `splice`. Any other text is escaped, or an
    agent could close the quotes and go on outside.
    """
    prefix = environment.file.prefix or ""
    if "{COMMAND}" not in prefix:
        prefix += " {COMMAND}"
    first = prefix.index("{COMMAND}")
    paths = {"WORKSPACE_DIR": environment.mapped, "AGENT_DIR": directory, "HOME_DIR": Path.home()}

    def fill(found: re.Match[str]) -> str:
        quote = quoting_at(prefix, found.start())
        if found.start() == first:
            whole = f"sh -c {shlex.quote(command)}"
            return (command if splice else _escaped(whole, quote)) if quote else whole
        if found[1] == "ENV_ARGS":
            return " ".join((environment.file.env_format or "{key}").replace("{key}", name) for name in names)
        if found[1] is None:
            return _escaped(_support_path(environment, found[2]), quote)
        return _escaped(str(paths[found[1]]), quote) if found[1] in paths else found[0]

    return _PLACEHOLDER.sub(fill, prefix)


def variables(environment: Environment, search_path: str) -> dict[str, str | None]:
    """What the environment's `env` sets, with None for what it unsets."""
    values = {"WORKSPACE_DIR": str(environment.mapped), "PATH": search_path}

    def fill(found: re.Match[str]) -> str:
        return values.get(found[1], found[0]) if found[1] else _support_path(environment, found[2])

    return {
        name: None if value is False else "true" if value is True else _PLACEHOLDER.sub(fill, str(value))
        for name, value in environment.file.env.items()
    }


def host_path(environment: Environment, path: str) -> str:
    """Where a path that is seen inside the environment lies on the host."""
    base = environment.file.base_dir
    if environment.kind == "prefix" and base and Path(path).is_relative_to(base):
        return os.path.normpath(environment.mapped / Path(path).relative_to(base))
    return path
