"""The built-in policy `manage-policies`. It runs as an approved action, like any other policy's script."""

import argparse
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from clawmini.config import documents
from clawmini.config.atomic import write_atomically
from clawmini.config.changing import changing
from clawmini.config.jsonc import KeyPath
from clawmini.config.policies import BUILT_INS
from clawmini.config.workspace import Workspace, find_workspace
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.sandbox.files import Confined


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="clawmini-lite request manage-policies --",
        description="Change the policies. Pass a script as: --file s=PATH -- add ... --script-file {{s}}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(dest="verb", required=True)
    for verb in ("add", "update"):
        command = commands.add_parser(verb, help=f"{verb} a policy", allow_abbrev=False)
        command.add_argument("--name", required=True)
        command.add_argument("--description", required=verb == "add")
        program = command.add_mutually_exclusive_group(required=verb == "add")
        program.add_argument("--command")
        program.add_argument("--script-file")
        command.add_argument("--dangerously-auto-approve", action=argparse.BooleanOptionalAction)
        command.add_argument("--dangerously-allow-help", action=argparse.BooleanOptionalAction)
    remove = commands.add_parser("remove", help="remove a policy", allow_abbrev=False)
    remove.add_argument("--name", required=True)
    remove.add_argument("--disable-builtin", action="store_true")
    parser.epilog = "\n".join(
        re.sub(r" request .* -- ", " ... -- ", c.format_usage()) for c in commands.choices.values()
    )
    return parser


def _entries(workspace: Workspace) -> dict[str, Any]:
    document = documents.read(workspace.policies_file)
    return dict((document and document.data.get("policies")) or {})


def _own_script(workspace: Workspace, name: str, entry: Any) -> Path | None:
    """The script that was installed for this policy, if it has one."""
    if not isinstance(entry, dict) or name in BUILT_INS:
        return None
    path = Path(os.path.normpath(workspace.root / str(entry.get("command"))))
    return path if path.parent == workspace.policy_scripts and path.stem == name else None


def _pinned_script(workspace: Workspace, path: str) -> bytes:
    pinned = workspace.staging / "pinned"
    if not Path(os.path.abspath(path)).is_relative_to(pinned):
        raise Refused("The user was not shown that script. Pass it as: --file s=PATH -- ... --script-file {{s}}")
    script = Confined(pinned).read(os.path.abspath(path), limits.REQUEST_FILE_BYTES)
    if not script.startswith((b"#!", b"\x7fELF")):
        raise Refused("The script needs a first line that names its interpreter, such as #!/bin/sh")
    return script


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
    if options.command is not None:
        program, *args = shlex.split(options.command) or [""]
        fields |= {"command": program, "args": args or documents.REMOVE}
    elif options.script_file is not None:
        path = workspace.policy_scripts / f"{name}{Path(options.script_file).suffix or '.sh'}"
        scripts[path] = _pinned_script(workspace, options.script_file)
        fields |= {"command": f"./{workspace.relative(path)}", "args": documents.REMOVE}
    changes: dict[KeyPath, Any] = {("policies", name, key): new for key, new in fields.items() if new is not None}
    if not changes:
        raise Refused("Say what to change: --description, --command, --script-file or one of the switches.")
    with changing(workspace, workspace.policies_file):
        documents.edit(workspace.policies_file, changes)
    for path, script in scripts.items():
        write_atomically(path, script, mode=0o755)
    superseded = _own_script(workspace, name, existing)
    if superseded and superseded != _own_script(workspace, name, _entries(workspace)[name]):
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
    documents.edit(workspace.policies_file, {("policies", name): documents.REMOVE})
    return f"Removed the policy {name}."


def main() -> None:
    options = _parser().parse_args()
    try:
        print((_remove if options.verb == "remove" else _define)(find_workspace(), options))
    except (Refused, OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
