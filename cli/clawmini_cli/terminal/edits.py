"""The user's changes to a request. The server learns of them only with the approval."""

import base64
import hashlib
from dataclasses import dataclass
from typing import Any

from clawmini.core import card_layout, text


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
        heading, *lines = original.split("\n")
        if not self.request["command"]:  # Only the server can tell what follows from the changes.
            return "\n".join([f"{heading}, as you edited it", *self.changes()])
        shown, files = [f"{heading}, as you edited it"], self._changed_files()
        for row in card_layout.rows(lines):
            name = row.value.partition(" = ")[0]
            if row.label == "File" and name in files:
                shown.append(
                    card_layout.field("File", f"{name} = your version, {text.count(len(files[name]), 'byte')}")
                )
                shown += card_layout.behind_a_bar(files[name].decode(errors="surrogateescape"))
            else:
                shown += [card_layout.field("Command", self._command())] if row.label == "Command" else row.lines()
        return "\n".join(shown)
