"""Policies: both file shapes and the built-ins, resolved to one form."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from clawmini.config.documents import Document
from clawmini.config.jsonc import KeyPath
from clawmini.config.reader import Reader
from clawmini.config.schema import ActionEntry, PoliciesFile, PolicyEntry, PolicyRules, seconds
from clawmini.config.validation import validate
from clawmini.core import limits

BUILT_INS = {
    "run-host": "Run a shell command on the host: -- --command TEXT",
    "manage-policies": "Add, update or remove a policy. Ask it for --help",
}
_NAME = re.compile(r"\w[\w.:-]{0,63}")


class Policy(Struct, frozen=True, rename="camel"):
    """`command` is a bare name to look up on PATH, or a path: from the workspace's root if it lies inside."""

    name: str
    description: str
    command: str
    args: tuple[str, ...]
    environment: Literal["host", "sandbox"]
    allow_help: bool = False
    auto_approve: bool = False
    trust_directory: bool = False
    timeout: float = limits.ACTION_SECONDS
    expires_after: float = limits.REQUEST_SECONDS


class Defined(Struct, frozen=True):
    """A policy, or None for one that is turned off, with its place for a message."""

    policy: Policy | None
    where: Callable[[], str]


def _policy(name: str, rules: PolicyRules, entry: PolicyEntry, defaults: PoliciesFile, command: str) -> Policy:
    return Policy(
        name=name,
        description=rules.description,
        command=command,
        args=tuple(entry.args),
        environment=entry.environment,
        allow_help=rules.allow_help,
        auto_approve=rules.auto_approve,
        trust_directory=rules.trust_directory,
        timeout=seconds(rules.timeout or defaults.timeout or limits.ACTION_SECONDS),
        expires_after=seconds(rules.expires_after or defaults.expires_after or limits.REQUEST_SECONDS),
    )


def _from_draft(document: Document, key: KeyPath, action: ActionEntry) -> PolicyEntry:
    key = (*key, "execute", "command")
    words = action.execute.command
    if isinstance(words, str):
        if re.search(r"[|&;<>`]|\$[({\w]", re.sub(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""", "", words)):
            raise document.error(key, "no shell reads this. Put it in a script, or write it as sh -c '...'.")
        try:
            words = shlex.split(words)
        except ValueError:
            raise document.error(key, "a quote is not closed. Close it.") from None
    if not words or not words[0]:
        raise document.error(key, "the command is empty. Name a program.")
    return PolicyEntry(words[0], words[1:], action.execute.environment)


def define(reader: Reader, document: Document, file: PoliciesFile, locate: Callable[[str], Path]) -> dict[str, Defined]:
    """Resolve a file's entries. `locate` says where a relative command lies."""
    defined: dict[str, Defined] = {}
    for section, entries in (("policies", file.policies), ("actions", file.actions)):
        for name, rules in entries.items():
            key = (section, name)
            if name in defined:
                raise document.error(key, "this name is under both policies and actions. Keep one.")
            if not _NAME.fullmatch(name):
                raise document.error(key, "a name has up to 64 letters, digits, hyphens and underscores. Rename it.")
            if rules is True:
                raise document.error(key, "write a definition here, or false to turn a built-in off.")
            policy = None
            if isinstance(rules, PolicyRules):
                entry = rules if isinstance(rules, PolicyEntry) else _from_draft(document, key, rules)
                policy = _policy(name, rules, entry, file, _command(reader, entry.command, locate))
            defined[name] = Defined(policy, lambda key=key: document.where(key))  # type: ignore[misc]
    return defined


def _command(reader: Reader, command: str, locate: Callable[[str], Path]) -> str:
    if "/" not in command:
        return command
    path = reader.workspace.relative(os.path.normpath(locate(os.path.expanduser(command))))
    return path if path.startswith("/") else f"./{path}"


def load_policies(reader: Reader) -> dict[str, Defined]:
    workspace = reader.workspace
    document = reader.document(workspace.policies_file, safety=True)
    if document is None:
        return {}
    file = validate(document, PoliciesFile, warn=None)
    reader.watch(workspace.policy_scripts)
    built_ins = {
        name: PolicyEntry(str(workspace.policy_scripts / name), description=description, allow_help=True)
        for name, description in BUILT_INS.items()
        if (workspace.policy_scripts / name).is_file()
    }
    defaults = PoliciesFile({**built_ins}, timeout=file.timeout, expires_after=file.expires_after)
    return {
        **define(reader, document, defaults, workspace.root.joinpath),
        **define(reader, document, file, workspace.root.joinpath),
    }
