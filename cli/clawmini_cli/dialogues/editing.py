"""Changing a request in the user's editor before it is approved."""

import base64
import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import click

from clawmini.config import documents, jsonc
from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini_cli.client import Client, route
from clawmini_cli.output import warn
from clawmini_cli.terminal.edits import is_command

_HEADER = """\
// The arguments of request {id}, for {policy}. {{{{name}}}} stands for a pinned file.
// Save and quit to go on{files}. Empty this file to cancel.
"""


def _edited(path: Path, data: bytes) -> bytes:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # Not in the current directory: it may be an agent's, and editors obey files that they find there.
    code = subprocess.run(f"{editor} {shlex.quote(str(path))}", shell=True, cwd=path.parent, check=False).returncode
    if code != 0:
        raise Refused(f"The editor ({editor}) exited with code {code}, so nothing was approved. Check EDITOR.")
    if not path.is_file():
        raise Refused(f"The editor ({editor}) left no file, so nothing was approved.")
    return path.read_bytes()


def _arguments(path: Path, request: dict[str, Any]) -> list[str]:
    files = ": each file opens next" if request["files"] else ""
    header = _HEADER.format(id=request["id"], policy=request["policy"], files=files)
    is_plain = all(word == text.visible(word) for word in request["args"])
    draft = (header + json.dumps(request["args"], indent=2, ensure_ascii=not is_plain) + "\n").encode()
    while True:
        draft = _edited(path, draft)
        if not draft.strip():
            raise Refused("Cancelled. The request is still pending.")
        try:
            args = jsonc.parse(documents.decode(draft))[0]
            if isinstance(args, list) and all(isinstance(word, str) for word in args):
                return args
            problem = "it must be a list of strings"
        except json.JSONDecodeError as error:
            problem = f"line {error.lineno}: {error.msg}"
        if not (os.isatty(0) and click.confirm(f"That cannot be read ({problem}). Edit it again?", default=True)):
            raise Refused(f"The arguments cannot be read ({problem}). The request is still pending.")


def _command(path: Path, command: str) -> list[str]:
    """A staged command is shell text, which would be hard to edit inside a JSON string."""
    edited = documents.decode(_edited(path, f"{command}\n".encode())).removesuffix("\n")
    if not edited.strip():
        raise Refused("Cancelled. The request is still pending.")
    return [edited]


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def edit(client: Client, request: dict[str, Any], earlier: dict[str, Any] | None = None) -> dict[str, Any]:
    """Open the arguments, and then each file. Return the body of the approval, which goes on from an `earlier` one."""
    start = earlier or {"args": request["args"], "files": {}}
    with tempfile.TemporaryDirectory(prefix="clawmini-edit-") as folder:
        if is_command(request) and text.shows_whole(start["args"][0]):
            args = _command(Path(folder, "command.sh"), start["args"][0])
        else:
            args = _arguments(Path(folder, "arguments.jsonc"), {**request, "args": start["args"]})
        files = dict(start["files"])
        for number, (name, file) in enumerate(request["files"].items()):
            if name in files:
                data = base64.b64decode(files[name])
            else:
                with client.open("GET", route("/api/blobs/{}", file["digest"])) as answer:
                    data = answer.read()
            if b"\0" in data:
                warn(f"The file {name} is not text, so it was not opened. Replace it with --file {name}=PATH.")
                continue
            changed = _edited(Path(folder, str(number), text.safe_file_name(file["path"])), data)
            if changed != data:
                files[name] = encoded(changed)
    return {"args": args, "files": files}
