"""What makes a workspace's log its own: the prefix of its keys, the key to its seals and its format version."""

import hashlib
import hmac
import secrets
from pathlib import Path
from typing import TypeVar

import msgspec

from clawmini.config.atomic import write_atomically
from clawmini.config.workspace import Workspace
from clawmini.core.errors import SettingsError
from clawmini.core.events import FORMAT_VERSION
from clawmini.store.locks import locked

Value = TypeVar("Value")

_SEAL_LENGTH = 64


class Identity(msgspec.Struct, frozen=True):
    format: int
    id: str
    key: str


class NewerStore(SettingsError):
    pass


class _Format(msgspec.Struct):
    """All that can be assumed of a newer version's file."""

    format: int


def _read(path: Path) -> Identity:
    data = path.read_bytes()
    try:
        if (found := msgspec.json.decode(data, type=_Format).format) > FORMAT_VERSION:
            raise NewerStore(f"A newer clawmini wrote this workspace (format {found}). Upgrade this one.")
        return msgspec.json.decode(data, type=Identity)
    except msgspec.DecodeError:
        raise SettingsError(f"{path} is damaged, and the log cannot be read without it. Restore it.") from None


def load_identity(workspace: Workspace) -> Identity:
    """A newer version's store is refused before anything is written, and an older one's is migrated."""
    path = workspace.state / "identity.json"
    if path.exists() and (identity := _read(path)).format == FORMAT_VERSION:
        return identity
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    with locked(workspace.run / "identity.lock"):
        if not path.exists():
            if any(workspace.state.glob("checkpoints/*")) or any(workspace.state.glob("archive/*.gz")):
                raise SettingsError(f"{path} is missing, and the log cannot be read without it. Restore it.")
            identity = Identity(FORMAT_VERSION, secrets.token_hex(6), secrets.token_hex(32))
        elif (identity := _read(path)).format < FORMAT_VERSION:
            from clawmini.store.migration import migrate

            migrate(workspace, identity.format, FORMAT_VERSION)
            identity = msgspec.structs.replace(identity, format=FORMAT_VERSION)
        else:
            return identity
        write_atomically(path, msgspec.json.encode(identity) + b"\n", mode=0o600)
    return identity


class Sealer:
    def __init__(self, key: str) -> None:
        self._keyed = hmac.new(key.encode(), digestmod=hashlib.sha256)

    def _digest(self, data: bytes) -> bytes:
        mac = self._keyed.copy()
        mac.update(data)
        return mac.hexdigest().encode()

    def seal(self, previous: bytes, stream: str, seq: int, event: bytes) -> bytes:
        return self._digest(b"event\0%b\0%b\0%d\0%b" % (previous, stream.encode(), seq, event))

    def link_key(self, stream: str, seq: int) -> bytes:
        """Only the append script knows a link's position. It gets this key to that one link, and does not store it."""
        return self._digest(b"link\0%b\0%d" % (stream.encode(), seq))

    def seal_link(self, entry_id: bytes, stream: str, seq: int) -> bytes:
        """As append.lua makes it. SHA-1 is the one hash that Redis's scripts have."""
        return hashlib.sha1(self.link_key(stream, seq) + entry_id).hexdigest()[:16].encode()

    def seal_archive(self, index: bytes) -> bytes:
        return self._digest(b"archive\0%b" % index)

    def wrap(self, name: str, value: object) -> bytes:
        """A value for Redis to keep, sealed to its name."""
        data = msgspec.json.encode(value)
        return self._digest(b"value\0%b\0%b" % (name.encode(), data)) + data

    def unwrap(self, name: str, wrapped: bytes | None, kind: type[Value]) -> Value | None:
        """The value, or None if it is missing, forged or of an older shape."""
        seal, data = (wrapped or b"")[:_SEAL_LENGTH], (wrapped or b"")[_SEAL_LENGTH:]
        if not hmac.compare_digest(seal, self._digest(b"value\0%b\0%b" % (name.encode(), data))):
            return None
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError:
            return None
