"""The built-in policy `manage-policies`. It runs as an approved action, like any other policy's script."""

import argparse
import fcntl
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any, NoReturn

from clawmini.config import documents
from clawmini.config.atomic import write_atomically
from clawmini.config.changing import changing
from clawmini.config.jsonc import KeyPath
from clawmini.config.policies import BUILT_INS
from clawmini.config.workspace import Workspace, find_workspace
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.sandbox.files import Confined

_HELP = """\
Usage: clawmini-lite request manage-policies [--file s=PATH] -- VERB --name NAME [OPTIONS]

Verbs:
  add      Define a policy. Needs --description, and --command or --script-file
  update   Change a policy of policies.json. Needs at least one option
  remove   Delete a policy's entry

Options of add and update:
  --description TEXT                What agents and the user are told about it
  --command TEXT                    A program and its first arguments. Quotes work; nothing is expanded
  --script-file {{s}}               Install the script that was pinned with --file s=PATH
  --[no-]dangerously-auto-approve   Run it without asking the user
  --[no-]dangerously-allow-help     Run its --help without asking the user

Option of remove:
  --disable-builtin                 Turn a built-in off. A plain remove turns it on again

A NAME has lower-case letters, digits and hyphens. For example:
  clawmini-lite request manage-policies --file s=deploy.sh -- \\
      add --name deploy --description 'Deploy the site' --script-file {{s}}
"""


class _Parser(argparse.ArgumentParser):
    """One page of help for every verb, since an agent can ask only for the plain --help without an approval."""

    def format_help(self) -> str:
        return _HELP

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{message}. See `clawmini-lite request manage-policies --help`.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(allow_abbrev=False)
    commands = parser.add_subparsers(dest="verb", required=True)
    for verb in ("add", "update"):
        command = commands.add_parser(verb, allow_abbrev=False)
        command.add_argument("--name", required=True)
        command.add_argument("--description", required=verb == "add")
        program = command.add_mutually_exclusive_group(required=verb == "add")
        program.add_argument("--command")
        program.add_argument("--script-file")
        command.add_argument("--dangerously-auto-approve", action=argparse.BooleanOptionalAction)
        command.add_argument("--dangerously-allow-help", action=argparse.BooleanOptionalAction)
    remove = commands.add_parser("remove", allow_abbrev=False)
    remove.add_argument("--name", required=True)
    remove.add_argument("--disable-builtin", action="store_true")
    return parser


def _entries(workspace: Workspace) -> dict[str, Any]:
    """The entries of both shapes, by name."""
    document = documents.read(workspace.policies_file)
    data = document.data if document else {}
    return {**(data.get("actions") or {}), **(data.get("policies") or {})}


def _is_draft(entry: Any) -> bool:
    return isinstance(entry, dict) and "execute" in entry


def _key(name: str, entry: Any) -> KeyPath:
    return ("actions" if _is_draft(entry) else "policies", name)


def _paths(workspace: Workspace, entry: Any) -> list[Path]:
    """What each word of an entry's command line names, if it is taken for a path."""
    if not isinstance(entry, dict):
        return []
    words = entry["execute"]["command"] if _is_draft(entry) else [entry["command"], *entry.get("args", [])]
    words = shlex.split(words) if isinstance(words, str) else words
    return [Path(os.path.normpath(workspace.root / word)) for word in words]


def _users_of(workspace: Workspace, script: Path) -> list[str]:
    return [name for name, entry in _entries(workspace).items() if script in _paths(workspace, entry)]


def _own_script(workspace: Workspace, name: str, entry: Any) -> Path | None:
    """The script that was installed for this policy, if it has one."""
    if not isinstance(entry, dict) or name in BUILT_INS:
        return None
    path = _paths(workspace, entry)[0]
    return path if path.parent == workspace.policy_scripts and path.stem == name else None


def _pinned_script(workspace: Workspace, path: str) -> bytes:
    pinned = workspace.staging / "pinned"
    if not Path(os.path.abspath(path)).is_relative_to(pinned):
        raise Refused("The user was not shown that script. Pass it as: --file s=PATH -- ... --script-file {{s}}")
    script = Confined(pinned).read(os.path.abspath(path), limits.REQUEST_FILE_BYTES)
    if not script.startswith((b"#!", b"\x7fELF")):
        raise Refused("The script needs a first line that names its interpreter, such as #!/bin/sh")
    return script


def _split(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        raise Refused("--command has a quote that is not closed, or ends in a backslash. Mend it.") from None
    if not words:
        raise Refused("--command is empty. Name a program.")
    return words


def _define(workspace: Workspace, options: argparse.Namespace) -> str:
    name, existing = options.name, _entries(workspace).get(options.name)
    if options.verb == "add" and not re.fullmatch(r"[a-z0-9-]+", name):
        raise Refused("A policy's name has lower-case letters, digits and hyphens.")
    if options.verb == "add" and (existing is not None or name in BUILT_INS):
        raise Refused(f"The name {name!r} is in use. Choose another, or use `update`.")
    if options.verb == "update" and not isinstance(existing, dict):
        raise Refused(f"{workspace.policies_file.name} defines no policy {name!r}. Use `add`.")
    fields = {
        "description": options.description,
        "autoApprove": options.dangerously_auto_approve,
        "allowHelp": options.dangerously_allow_help,
    }
    scripts: dict[Path, bytes] = {}
    words = None
    if options.command is not None:
        words = _split(options.command)
    elif options.script_file is not None:
        path = workspace.policy_scripts / f"{name}{Path(options.script_file).suffix or '.sh'}"
        if others := [other for other in _users_of(workspace, path) if other != name]:
            raise Refused(f"The policy {others[0]!r} runs {workspace.relative(path)} already. Choose another name.")
        scripts[path] = _pinned_script(workspace, options.script_file)
        words = [f"./{workspace.relative(path)}"]
    key = _key(name, existing)
    changes: dict[KeyPath, Any] = {(*key, field): new for field, new in fields.items() if new is not None}
    if words and _is_draft(existing):
        changes[(*key, "execute", "command")] = words
    elif words:
        changes |= {(*key, "command"): words[0], (*key, "args"): words[1:] or documents.REMOVE}
    if not changes:
        raise Refused("Say what to change: --description, --command, --script-file or one of the switches.")
    with changing(workspace, workspace.policies_file):
        documents.edit(workspace.policies_file, changes)
    for path, script in scripts.items():
        write_atomically(path, script, mode=0o755)
    superseded = _own_script(workspace, name, existing)
    if superseded and not _users_of(workspace, superseded):
        superseded.unlink(missing_ok=True)
    return f"{'Added' if options.verb == 'add' else 'Updated'} the policy {name}."


def _remove(workspace: Workspace, options: argparse.Namespace) -> str:
    name, entries = options.name, _entries(workspace)
    if options.disable_builtin:
        if name not in BUILT_INS or entries.get(name):
            raise Refused(f"{name!r} is not a built-in that is in force. Leave out --disable-builtin.")
        documents.edit(workspace.policies_file, {("policies", name): False})
        return f"Turned off the built-in policy {name}."
    if name not in entries:
        raise Refused(f"{workspace.policies_file.name} has no entry {name!r}. For a built-in, add --disable-builtin.")
    documents.edit(workspace.policies_file, {_key(name, entries[name]): documents.REMOVE})
    return f"Removed the policy {name}."


def main() -> None:
    options = _parser().parse_args()
    try:
        workspace = find_workspace()
        # Two that are approved together would each rewrite the file as it was before both. The exit unlocks it.
        fcntl.flock(os.open(workspace.policy_scripts, os.O_RDONLY), fcntl.LOCK_EX)
        print((_remove if options.verb == "remove" else _define)(workspace, options))
    except (Refused, OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
