"""The workspace's own certificate authority, and the certificates that it has made. Making one blocks."""

import contextlib
import fcntl
import hashlib
import os
import ssl
import subprocess
import sys
import time
from pathlib import Path

from clawmini.config.atomic import write_atomically
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused
from clawmini.sandbox.egress import trust

KEPT_CERTIFICATES = 100
_RENEWAL_SECONDS = 30 * 86400
_MINTING_SECONDS = 60


class Authority:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.state / "certificates"
        self.file = self._folder / "authority.pem"

    def _trouble(self, cause: object) -> Refused:
        return Refused(f"The proxy cannot make a certificate ({cause}). Remove {self._folder} to start afresh.")

    def _mint(self, target: Path, *host: str, authority: bytes = b"") -> None:
        command = [sys.executable, "-P", str(Path(__file__).with_name("minting.py")), *host]
        done = subprocess.run(command, input=authority, cwd="/", capture_output=True, timeout=_MINTING_SECONDS)
        if done.returncode != 0:
            raise self._trouble(done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200])
        write_atomically(target, done.stdout, mode=0o600)

    def create(self) -> None:
        try:
            for folder in (self._workspace.state, self._folder):
                folder.mkdir(mode=0o700, exist_ok=True)
            lock = os.open(self._folder, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)  # Two turns may start at once, and must trust the same one.
                if not self.file.exists():
                    self._mint(self.file)
            finally:
                os.close(lock)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise self._trouble(error) from None

    def check(self) -> None:
        """It is quick, so that a client can be told before its TLS begins."""
        if self.file.exists() and not trust.certificates_in(self.file):
            raise self._trouble(f"{self.file.name} is damaged")

    def posing_as(self, host: str) -> ssl.SSLContext:
        if not self.file.exists():
            self.create()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.set_alpn_protocols(["http/1.1"])
        try:
            authority = self.file.read_bytes()
            path = self._folder / f"host-{hashlib.sha256(authority + host.encode()).hexdigest()[:32]}.pem"
            if not 0 <= time.time() - _made_at(path) < _RENEWAL_SECONDS:
                self._mint(path, host, authority=authority)
                for old in sorted(self._folder.glob("host-*.pem"), key=_made_at)[:-KEPT_CERTIFICATES]:
                    old.unlink(missing_ok=True)
            context.load_cert_chain(path)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise self._trouble(error) from None
        return context


def _made_at(path: Path) -> float:
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0
