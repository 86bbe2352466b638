"""A mail account's entry in integrations.json."""

import re
from typing import Literal, NamedTuple

from clawmini.config.accounts import Account
from clawmini.config.schema import Section, WorkspaceFile

Tls = Literal["implicit", "starttls"]

_JOINERS = re.compile("[\u200c\u200d]")  # Persian names and some emoji have them.
_PORTS = {"IMAP": (993, 143), "SMTP": (465, 587)}  # With TLS from the start, and with STARTTLS.
_STARTTLS_PORTS = (143, 25, 587, 2525)
_SERVER = r"(\[[0-9A-Fa-f:.]+\]|(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)(?::([0-9]{1,5}))?"
_ATOM = r"[A-Za-z0-9#$&'*+/=?^_`{|}~-]+"


def plain_address(written: str) -> str:
    """One address in ASCII, or nothing. A domain in another script is spelt out, so that it passes for no other."""
    local, _, domain = written.partition("@")
    if len(written) > 254 or "=?" in local or not re.fullmatch(rf"{_ATOM}(\.{_ATOM})*", local):
        return ""
    if not domain.isascii():
        try:
            spelt = domain.encode("idna")
            if spelt.decode("idna") != domain.lower():  # As with ß, which would become another domain's ss.
                return ""
        except UnicodeError:
            return ""
        domain = spelt.decode()
    return f"{local}@{domain}" if re.fullmatch(r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*", domain) else ""


class Server(NamedTuple):
    protocol: str
    host: str
    port: int
    starttls: bool

    @classmethod
    def parse(cls, protocol: str, written: str, tls: Tls | None) -> "Server":
        found = re.fullmatch(_SERVER, written, re.ASCII)
        if not found or not 0 < (port := int(found[2] or _PORTS[protocol][tls == "starttls"])) < 65536:
            raise ValueError(written)
        return cls(protocol, found[1].strip("[]"), port, tls == "starttls" if tls else port in _STARTTLS_PORTS)

    def __str__(self) -> str:
        return f"{self.host}:{self.port} ({self.protocol})"


class Folders(Section, frozen=True):
    trash: str | None = None
    """Where deleted mail goes."""
    archive: str | None = None
    """Where archived mail goes."""
    drafts: str | None = None
    """Where drafts go."""
    sent: str | None = None
    """Where copies of sent mail go."""


class MailAccount(Account, frozen=True):
    """Its login has `password`, and `smtpPassword` if that differs."""

    kind = "mail"

    address: str
    """Your mail address."""
    imap: str
    """The server that has your mail, as `HOST[:PORT]`."""
    smtp: str | None = None
    """The server that sends, as `HOST[:PORT]`."""
    sender_name: str | None = None
    """Your name, as recipients see it."""
    user: str | None = None
    """The name to log in with, if it is not the address."""
    smtp_user: str | None = None
    """For an SMTP server with a login of its own."""
    imap_tls: Tls | None = None
    """How TLS begins. By default, STARTTLS only on port 143."""
    smtp_tls: Tls | None = None
    """How TLS begins. By default, STARTTLS only on ports 25, 587 and 2525."""
    ca_file: str | None = None
    """A further authority to trust, as a PEM file."""
    folders: Folders = Folders()
    """Folders' names, for a server that marks none for a use and has unusual ones."""

    @property
    def imap_server(self) -> Server:
        return Server.parse("IMAP", self.imap, self.imap_tls)

    @property
    def smtp_server(self) -> Server | None:
        return Server.parse("SMTP", self.smtp, self.smtp_tls) if self.smtp else None

    @property
    def place(self) -> str:
        return f"{self.user or self.address} at {self.imap}"

    def interval(self, settings: WorkspaceFile) -> float:
        return settings.mail_poll_interval_seconds

    def fault(self) -> tuple[str, str] | None:
        if not plain_address(self.address):
            return "address", "write one address, like ann@example.com."
        for key, server in (("imap", self.imap), ("smtp", self.smtp)):
            try:
                if server is not None:
                    Server.parse(key.upper(), server, None)
            except ValueError:
                return key, f"write the server like {key}.example.com, or {key}.example.com:{_PORTS[key.upper()][0]}."
        lines = {"senderName": self.sender_name, "user": self.user, "smtpUser": self.smtp_user, "caFile": self.ca_file}
        wrong = (key for key, it in lines.items() if it and not _JOINERS.sub("", it).isprintable())
        return next(((key, "write it on one line, with no tab or control character.") for key in wrong), None)
