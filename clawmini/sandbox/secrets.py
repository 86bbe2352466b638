"""Keeping configured secrets out of what is stored. A secret is the value of a variable whose name says so."""

import functools
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

REDACTED = "[secret]"
_SHORTEST = 8
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(^|_)PASS|_PWD)S?($|_)", re.IGNORECASE
)
_POINTER_NAME = re.compile(r"_(FILE|PATH|DIR|URL|VAR|NAME)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"\w+://[^/@:]*:([^/@]+)@")


@functools.lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _POINTER_NAME.search(name)


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values = sorted({value for value in values if len(value) >= _SHORTEST}, key=len, reverse=True)
        self.encoded = [os.fsencode(value) for value in self.values]

    def including(self, variables: Mapping[str, str]) -> "Secrets":
        found = [value for name, value in variables.items() if _is_secret_name(name)]
        found += [url[1] for value in variables.values() if (url := _PASSWORD_IN_URL.match(value))]
        return Secrets([*self.values, *found]) if found else self

    def redact(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, REDACTED)
        return text

    def redact_within(self, value: Any) -> Any:
        """Redact every string in a JSON value."""
        if isinstance(value, dict):
            return {self.redact(key): self.redact_within(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact_within(member) for member in value]
        return self.redact(value) if isinstance(value, str) else value

    def appear_in(self, data: bytes) -> bool:
        return any(value in data for value in self.encoded)


class StreamRedactor:
    """Redacts bytes that come in pieces, by holding back as much as could be the start of a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._values = secrets.encoded
        self._longest = max(map(len, self._values), default=0)
        self._held = b""

    def feed(self, piece: bytes) -> bytes:
        if not self._values:
            return piece
        data = self._held + piece
        for value in self._values:
            data = data.replace(value, REDACTED.encode())
        safe = max(0, len(data) - self._longest + 1)
        self._held = data[safe:]
        return data[:safe]

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held
