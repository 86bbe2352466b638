"""The workspace's Ed25519 key, and public keys as text."""

import base64
import contextlib
import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from clawmini.config.atomic import write_atomically
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused, SettingsError
from clawmini.store.locks import locked

_ARMOUR = re.compile(r"-----(BEGIN|END) PUBLIC KEY-----|\s")


def private_key(workspace: Workspace) -> Ed25519PrivateKey:
    """It is made on first use. This waits for the disk."""
    path = workspace.state / "signing-key.pem"
    with locked(workspace.run / "signing-key.lock"):
        if not path.exists():
            fresh = Ed25519PrivateKey.generate()
            pem = fresh.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
            write_atomically(path, pem, mode=0o600)
    with contextlib.suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_private_key(path.read_bytes(), None), Ed25519PrivateKey):
            return key
    raise SettingsError(
        f"{path} is damaged. Restore it, or remove it to get a new key. Earlier bundles still verify with the old one."
    )


def as_line(key: Ed25519PublicKey) -> str:
    """The line in the middle of its PEM form."""
    return base64.b64encode(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).decode()


def as_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def parse_public_key(written: str) -> Ed25519PublicKey:
    with contextlib.suppress(ValueError, UnsupportedAlgorithm):
        key = serialization.load_der_public_key(base64.b64decode(_ARMOUR.sub("", written), validate=True))
        if isinstance(key, Ed25519PublicKey):
            return key
    raise Refused(
        "That is not an Ed25519 public key. Give the line that `clawmini audit key` prints, or a file with it."
    )
