"""The user's changes to a request. The server learns of them only with the approval."""

import base64
import hashlib
from dataclasses import dataclass
from typing import Any

from clawmini.core import text


def is_command(request: dict[str, Any]) -> bool:
    """Whether a request, or its card, has a shell command as its one argument."""
    from clawmini.core.request_kinds import KINDS  # That loads all events, which the first prompt should not wait for.

    return request["kind"] in KINDS and KINDS[request["kind"]].is_command and len(request["args"]) == 1


@dataclass(frozen=True)
class Edit:
    """`request` is as the API gives it, and `body` is that of the approval."""

    request: dict[str, Any]
    body: dict[str, Any]

    def _changed_files(self) -> dict[str, bytes]:
        files = {name: base64.b64decode(content) for name, content in self.body["files"].items()}
        pinned = self.request["files"]
        return {
            name: data for name, data in files.items() if hashlib.sha256(data).hexdigest() != pinned[name]["digest"]
        }

    def changes(self) -> list[str]:
        args = self.body["args"]
        changes = [f"Arguments: {text.command_line(args) or 'none'}"] if args != self.request["args"] else []
        files = self._changed_files().items()
        return changes + [f"File {name}: your version, {text.size(len(data))}" for name, data in files]

    def _command(self) -> str:
        if is_command(self.request):  # Its card leaves out the shell that runs it.
            return text.visible(" ".join(self.body["args"]))
        command, filed = self.request["command"], self.request["args"]
        # An argument that was kept is shown as on the card, with the path of its pinned file filled in.
        own = len(command) - len(filed)
        filled = dict(zip(filed, command[own:], strict=True))
        return text.command_line([*command[:own], *(filled.get(word, word) for word in self.body["args"])])

    def card(self, original: str) -> str:
        """The card as it reads with these changes."""
        heading, *rows = original.split("\n")
        if not self.request["command"]:  # Only the server can tell what follows from the changes.
            return "\n".join([f"{heading}, as you edited it", *self.changes()])
        shown, files, is_replaced = [f"{heading}, as you edited it"], self._changed_files(), False
        for row in rows:
            if is_replaced and row.startswith("  "):
                continue
            label, value = row[:11], row[11:]
            name = value.partition(" = ")[0]
            is_replaced = label.startswith("File:") and name in files
            if is_replaced:
                content = files[name].decode(errors="surrogateescape")
                lines = content.removesuffix("\n").split("\n") if content else []
                shown.append(f"{label}{name} = your version, {text.count(len(files[name]), 'byte')}")
                shown += ["  │ " + "\t".join(map(text.visible, line.split("\t"))) for line in lines]
            else:
                is_replaced = label.startswith("Command:")  # A command of several lines goes on below.
                shown.append(label + self._command() if is_replaced else row)
        return "\n".join(shown)
