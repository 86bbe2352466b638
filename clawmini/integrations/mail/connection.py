"""Reaching one mail server: verified TLS, a deadline that holds, and few tries with a password that was refused."""

import asyncio
import contextlib
import functools
import socket
import ssl
from collections.abc import Callable
from typing import TypeVar

from clawmini.config.mail import MailAccount, Server
from clawmini.core import limits, text
from clawmini.core.errors import Refused
from clawmini.core.integration import Interrupted, before_effect
from clawmini.integrations.builtin import Host
from clawmini.sandbox.egress import trust

T = TypeVar("T")

_FIRST_RETRY_SECONDS = 3600


class LoginRefused(Exception):
    """It holds the server's words."""


def said(words: object) -> str:
    """What a server or a library said, as one short line."""
    plain = words.decode(errors="replace") if isinstance(words, bytes) else str(words)
    return text.visible(text.shorten(" ".join(plain.split()), 200)).rstrip(".")


@functools.lru_cache(maxsize=4)
def _verifying(authority: str, version: object) -> ssl.SSLContext:
    context = ssl.create_default_context()
    with contextlib.suppress(OSError):
        context.load_verify_locations(trust.system_file() or "/nonexistent")
    if authority:
        try:
            context.load_verify_locations(cadata=b"".join(trust.certificates_in(authority)).decode())
        except (ssl.SSLError, ValueError):
            raise Refused(f"No certificate can be read from {authority}. Name a PEM file (--ca-file).") from None
    return context


class Line:
    """One connection. A thread works on it, and the event loop may cut it.

    The work calls `about_to_act` before a command that changes something. From then on, a loss is Interrupted.
    """

    def __init__(self, server: Server, authority: str) -> None:
        self.server = server
        self.may_have_acted = False
        self._authority = authority
        self._loop = asyncio.get_running_loop()
        self._is_cut = False
        self._handle: socket.socket | None = None

    @property
    def tls(self) -> ssl.SSLContext:
        return _verifying(self._authority, trust.version_of(self._authority, trust.system_file(), trust.named_file()))

    def connect(self) -> socket.socket:
        tls = self.tls
        plain = socket.create_connection((self.server.host, self.server.port), limits.MAIL_CONNECT_SECONDS)
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(plain)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._handle = plain.dup()  # TLS takes the socket itself over.
            if self._is_cut:
                self.cut()
                raise TimeoutError
            made = plain if self.server.starttls else tls.wrap_socket(plain, server_hostname=self.server.host)
            on_failure.pop_all()
        return made

    def about_to_act(self) -> None:
        asyncio.run_coroutine_threadsafe(before_effect(), self._loop).result(limits.MAIL_SECONDS)
        self.may_have_acted = True

    def cut(self) -> None:
        self._is_cut = True
        if self._handle:
            with contextlib.suppress(OSError), self._handle:
                self._handle.shutdown(socket.SHUT_RDWR)


class Link:
    """The way to an account's IMAP or SMTP server. It has one connection at a time, and none while idle."""

    def __init__(self, host: Host, account: MailAccount, server: Server) -> None:
        self._host = host
        self._account = account
        self._server = server
        self._one_at_a_time = asyncio.Lock()
        self._refusal = ""
        self._refusals = 0
        self._retry_at = 0

    def _authority(self) -> str:
        if not self._account.ca_file:
            return ""
        path = self._host.workspace.absolute(self._account.ca_file)
        if self._host.territory().contains(path):
            raise Refused(f"An agent can write {path}, so it cannot say whom to trust. Move that file elsewhere.")
        return str(path)

    async def run(self, work: Callable[[Line], T]) -> T:
        line = Line(self._server, self._authority())
        try:
            async with asyncio.timeout(limits.MAIL_SECONDS), self._one_at_a_time:
                if self._host.clock() < self._retry_at:
                    raise Refused(self._refusal)
                result = await asyncio.to_thread(work, line)
        except LoginRefused as refusal:
            wait = min(_FIRST_RETRY_SECONDS << self._refusals, limits.MAIL_LOGIN_RETRY_SECONDS)
            self._refusals, self._retry_at = self._refusals + 1, self._host.clock() + wait * 1000
            fix = "Check the user's name. Most providers need an app password, not your usual one."
            if self._account.login:
                fix = f"Make a new app password, and log in again (`clawmini mail login {self._host.key}`)."
            self._refusal = f"{self._server} refused the login ({refusal}). {fix}"
            raise Refused(self._refusal) from None
        except OSError as error:
            raise (Interrupted if line.may_have_acted else Refused)(self._explained(error)) from None
        finally:
            line.cut()
        self._refusals = 0
        return result

    def _explained(self, error: OSError) -> str:
        server = self._server
        flag = f"--{server.protocol.lower()}"
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"The certificate of {server} cannot be trusted: {said(error.verify_message)}. No password was sent. "
                "Check the server's name. If it has an authority of its own, name its PEM file (--ca-file)."
            )
        if isinstance(error, ssl.SSLError) and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return f"{server} does not begin with TLS. Try {flag}-tls starttls, or another port."
        if isinstance(error, TimeoutError):
            hint = f" If that port begins with TLS, give {flag}-tls implicit." if server.starttls else ""
            return f"{server} did not answer in time.{'' if self._account.login else hint}"
        if isinstance(error, socket.gaierror | ConnectionRefusedError):
            return f"{server} cannot be reached: {said(error.strerror)}. Check its name and port, and the network."
        return f"The connection to {server} failed: {said(error.strerror or error)}."
