"""What clients, agents and actions say of themselves, in one file that no fault reaches. Its order is that of time."""

import os
from typing import NamedTuple


class Note(NamedTuple):
    """`token` names a message, a job or an outcome. `at` is the note's place in the ledger."""

    at: int
    what: str
    token: str
    detail: str


class Ledger:
    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "ledger"
        self._descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def note(self, what, token, detail=""):
        os.write(self._descriptor, f"{what} {token} {detail}\n".encode())

    def let_go(self, token):
        """End the turn or action that holds."""
        (self.folder / f"{token}.go").touch()

    def find(self, what, token):
        """The detail of each such note."""
        return [rest.partition("\n")[0].strip() for rest in self.path.read_text().split(f"{what} {token} ")[1:]]

    def notes(self):
        lines = self.path.read_text().split("\n")[:-1]
        return [Note(at, *[*line.split(" ", 2), ""][:3]) for at, line in enumerate(lines)]
