"""A copied request's body, unpacked and with its credentials covered. Headers and the query are not kept at all."""

import contextlib
import ctypes
import json
import mmap
import re
import sys
import zlib
from collections.abc import Iterable
from urllib.parse import parse_qsl

from clawmini.core import limits, text
from clawmini.core.errors import Refused
from clawmini.sandbox.egress import keys, messages
from clawmini.sandbox.egress.tap import Copy
from clawmini.sandbox.secrets import Secrets

TOO_LARGE = f"The request is over {text.size(limits.CAPTURE_BYTES)}. /new starts a session with a smaller one."

_UNCHECKED = "so it cannot be checked for secrets"
_NAMES_A_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|password|signature", re.IGNORECASE)
_MOST_CARRIED = 64
# A subscription's tokens lie in the agent's home, and only their looks give them away. In JSON, \n may precede one.
_TOKEN = re.compile(
    rb"(?:(?<![\w+/-])|(?<=\\[nrt]))((?:sk-|gh[opsur]_|github_pat_|AIza|ya29\.|1//0|rt_|eyJ[\w-]{8,400}\.eyJ)[\w.-]{20,})"
)
_TOKEN_FIELD = re.compile(
    rb'"(?:(?:access|refresh|id|auth|authorization|session)_?token|(?:x-)?api[_-]?key|client_?secret|authorization'
    rb'|password)\\{0,3}": ?\\{0,3}"([^"\\]{8,})',
    re.IGNORECASE,
)


def _zstd_library() -> ctypes.CDLL:
    """Not by ctypes' own search, which runs whatever gcc and ld it finds on PATH."""
    on_a_mac = [f"{prefix}/lib/libzstd.1.dylib" for prefix in ("/opt/homebrew", "/usr/local", "/opt/local")]
    for name in on_a_mac if sys.platform == "darwin" else ["libzstd.so.1"]:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    raise Refused(f"The request is packed with zstd, {_UNCHECKED}. Install zstd on the server.")


def _unzstd(packed: bytes) -> bytes:
    """By the system's library, since Python has its own only from 3.14 on."""
    library = _zstd_library()
    library.ZSTD_decompress.restype = ctypes.c_size_t
    library.ZSTD_decompress.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t)
    with mmap.mmap(-1, limits.CAPTURE_BYTES) as room:  # Only the pages that are written take memory.
        start = ctypes.addressof(ctypes.c_char.from_buffer(room))
        size = library.ZSTD_decompress(start, len(room), packed, len(packed))
        if size > len(room):  # Its errors are the largest numbers.
            raise Refused(f"The request's zstd is damaged, or unpacks to over {text.size(limits.CAPTURE_BYTES)}.")
        return room[:size]


def _inflate(packed: bytes) -> bytes:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # With the header of gzip or of zlib.
    try:
        body = inflater.decompress(packed, limits.CAPTURE_BYTES + 1)
    except zlib.error:
        body = b""
    if len(body) > limits.CAPTURE_BYTES:
        raise Refused(TOO_LARGE)
    if not inflater.eof:
        raise Refused(f"The request's compression is damaged, {_UNCHECKED}.")
    return body


def unpacked(copy: Copy) -> bytes:
    if copy.is_too_large:
        raise Refused(TOO_LARGE)
    match b",".join(messages.values(copy.headers, b"content-encoding")).strip().lower():
        case b"" | b"identity":
            return bytes(copy.body)
        case b"gzip" | b"x-gzip" | b"deflate":
            return _inflate(bytes(copy.body))
        case b"zstd":
            return _unzstd(bytes(copy.body))
    raise Refused(f"The request is packed with something other than gzip, deflate or zstd, {_UNCHECKED}.")


def _carried(copy: Copy) -> list[str]:
    """The credentials in its headers and its query."""
    named = [(name.decode(), value.decode(errors="replace")) for name, value in copy.headers]
    values = [value for name, value in (*named, *parse_qsl(copy.query[1:])) if _NAMES_A_CREDENTIAL.search(name)]
    return [value.rpartition(" ")[2] for value in values[:_MOST_CARRIED]]


def _spellings(value: str) -> Iterable[str]:
    yield from keys.spellings(value)
    for ascii_only in (True, False):
        once = json.dumps(value, ensure_ascii=ascii_only)[1:-1]
        yield from (once, json.dumps(once, ensure_ascii=ascii_only)[1:-1])  # A tool's arguments are JSON within JSON.


def _starred(found: re.Match[bytes]) -> bytes:
    return found[0][: found.start(1) - found.start()] + b"*" * len(found[1])


def covered(data: bytes, copy: Copy, secrets: Secrets) -> bytes:
    """With as many asterisks, so that every size stays true."""
    values = Secrets([*secrets.values, *_carried(copy)]).values
    for secret in Secrets(spelling for value in values for spelling in _spellings(value)).encoded:
        data = data.replace(secret, b"*" * len(secret))
    return _TOKEN.sub(_starred, _TOKEN_FIELD.sub(_starred, data))
