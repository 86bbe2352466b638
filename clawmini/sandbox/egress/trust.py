"""The authorities that this machine trusts: the system's, and those in the server's SSL_CERT_FILE."""

import contextlib
import functools
import os
import re
import ssl
from pathlib import Path

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")


@functools.cache
def system_file() -> str:
    return next(filter(os.path.isfile, (*_SYSTEM_BUNDLES, ssl.get_default_verify_paths().openssl_cafile)), "")


def named_file() -> str:
    return os.environ.get("SSL_CERT_FILE", "")


def version_of(*paths: str | Path) -> tuple[object, ...]:
    """It changes when one of the files does."""
    found: list[object] = list(paths)
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            found.append((status.st_ino, status.st_mtime_ns))
    return tuple(found)


def certificates_in(path: str | Path) -> list[bytes]:
    """Never a key that lies in the same file."""
    try:
        return [certificate + b"\n" for certificate in _CERTIFICATE.findall(Path(path).read_bytes())]
    except OSError:
        return []


@functools.lru_cache(maxsize=1)
def _verifying(version: tuple[object, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()  # This reads SSL_CERT_FILE, though in place of the system's file.
    if system_file():
        with contextlib.suppress(OSError):
            context.load_verify_locations(system_file())
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["http/1.1"])
    return context


def verifying() -> ssl.SSLContext:
    """For connections to real servers. The first call blocks."""
    return _verifying(version_of(system_file(), named_file()))
