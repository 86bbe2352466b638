"""Putting secrets in where their placeholders stand, and keeping them out of what comes back."""

import base64
import binascii
import json
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from clawmini.config.credentials import Credential
from clawmini.core import network
from clawmini.core.network import Destination
from clawmini.sandbox.secrets import Secrets

Headers = list[tuple[bytes, bytes]]


def meant_for(credentials: Iterable[Credential], destination: Destination) -> list[Credential]:
    return [credential for credential in credentials if network.allowing(credential.hosts, destination)]


def _fill(value: bytes, credentials: Sequence[Credential]) -> bytes:
    for credential in credentials:
        value = value.replace(credential.placeholder.encode(), credential.value.encode())
    return value


def _fill_header(value: bytes, credentials: Sequence[Credential]) -> bytes:
    scheme, _, token = value.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            pair = base64.b64decode(token.strip(), validate=True)
        except binascii.Error:
            return _fill(value, credentials)
        filled = _fill(pair, credentials)
        return value if filled == pair else scheme + b" " + base64.b64encode(filled)
    return _fill(value, credentials)


def put_in(headers: Headers, credentials: Sequence[Credential]) -> Headers:
    return [
        (name, _fill_header(value, [each for each in credentials if name.lower().decode() in each.headers]))
        for name, value in headers
    ]


def spellings(value: str) -> Iterable[str]:
    in_json = json.dumps(value)[1:-1]
    yield from (value, in_json, in_json.replace("/", "\\/"), quote(value, safe=""))
    raw = value.encode()
    for shift in range(3):  # Within Basic auth, what comes before it decides which of three forms it takes.
        yield base64.b64encode(bytes(shift) + raw).decode()[(shift * 8 + 5) // 6 : (shift + len(raw)) * 8 // 6]


class Mask:
    """Covers secrets with as many asterisks, so that lengths which were already announced stay true."""

    def __init__(self, credentials: Iterable[Credential]) -> None:
        values = Secrets(credential.value for credential in credentials).values
        self._secrets = Secrets(spelling for value in values for spelling in spellings(value)).encoded
        self._held = b""

    def cover(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, b"*" * len(secret))
        return data

    def feed(self, piece: bytes) -> bytes:
        """Holds back only an end that is the start of a secret."""
        data = self.cover(self._held + piece)
        cut = len(data)
        for secret in self._secrets:
            start = data.find(secret[:1], max(0, len(data) - len(secret) + 1), cut)
            while start >= 0 and not secret.startswith(data[start:]):
                start = data.find(secret[:1], start + 1, cut)
            cut = cut if start < 0 else start
        self._held = data[cut:]
        return data[:cut]

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held
