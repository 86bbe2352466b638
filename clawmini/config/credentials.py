"""Secrets that agents use without having them: the proxy puts each value in where its placeholder stood."""

import hashlib

import msgspec

from clawmini.config.atomic import write_atomically
from clawmini.config.reader import Reader
from clawmini.config.workspace import Workspace
from clawmini.core.errors import SettingsError

USUAL_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")


class Credential(msgspec.Struct, frozen=True):
    """`name` is the agent's variable, `hosts` are patterns as in allowedDomains, and `headers` are in lower case."""

    name: str
    agent: str
    hosts: tuple[str, ...]
    value: str
    headers: tuple[str, ...] = USUAL_HEADERS

    @property
    def placeholder(self) -> str:
        """It says nothing of the value, and stays the same when that changes, since programs store their keys."""
        return f"clawmini-placeholder-{hashlib.sha256(f'{self.agent}/{self.name}'.encode()).hexdigest()[:24]}"

    def __repr__(self) -> str:
        return f"Credential({self.name!r}, {self.agent!r})"


def read_credentials(workspace: Workspace) -> list[Credential]:
    try:
        return msgspec.json.decode(workspace.secrets_file.read_bytes(), type=list[Credential])
    except FileNotFoundError:
        return []
    except (OSError, ValueError):
        path = workspace.secrets_file
        raise SettingsError(f"{path} cannot be read. Restore it, or remove it and set the secrets again.") from None


def load_credentials(reader: Reader) -> list[Credential]:
    reader.watch(reader.workspace.secrets_file)
    return read_credentials(reader.workspace)


def write_credentials(workspace: Workspace, credentials: list[Credential]) -> None:
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    write_atomically(workspace.secrets_file, msgspec.json.encode(credentials) + b"\n", mode=0o600)
