"""Handing a message to the SMTP server: to all of its recipients, or to none. All of it blocks."""

import base64
import contextlib
import smtplib
import socket
from collections.abc import Iterator

from clawmini.config.mail import MailAccount
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.integrations.mail.connection import Line, LoginRefused, said


class _Client(smtplib.SMTP):
    def __init__(self, line: Line) -> None:
        self._line = line
        # The machine's own name would go into each message's headers, and finding it can hang.
        super().__init__(line.server.host, line.server.port, local_hostname="[127.0.0.1]")

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        return self._line.connect()


def _log_in(client: smtplib.SMTP, user: str, password: str) -> None:
    """One try. The library's own login makes one for each mechanism, and takes only ASCII."""

    def encoded(words: str) -> str:
        return base64.b64encode(words.encode()).decode()

    mechanisms = client.esmtp_features.get("auth", "").upper().split()
    if "PLAIN" in mechanisms:
        code, words = client.docmd("AUTH", "PLAIN " + encoded(f"\0{user}\0{password}"))
    elif "LOGIN" in mechanisms:
        code, words = client.docmd("AUTH", "LOGIN")
        for answer in (user, password):
            if code == 334:
                code, words = client.docmd(encoded(answer))
    else:
        raise LoginRefused("it offers no login by password on this port")
    if code >= 500:
        raise LoginRefused(said(words))
    if code != 235:
        raise smtplib.SMTPResponseException(code, words)


@contextlib.contextmanager
def session(line: Line, account: MailAccount, password: str) -> Iterator[smtplib.SMTP]:
    try:
        with contextlib.closing(_Client(line)) as client:
            client.ehlo_or_helo_if_needed()
            if line.server.starttls:
                if not client.has_extn("starttls"):
                    raise Refused(f"{line.server} offers no TLS, so no password was sent. Try port 465 or 587.")
                client.starttls(context=line.tls)
                client.ehlo_or_helo_if_needed()
            connected = client.sock
            assert connected
            connected.settimeout(limits.MAIL_SECONDS)
            _log_in(client, account.smtp_user or account.user or account.address, password)
            yield client
            with contextlib.suppress(OSError):  # The work is done.
                connected.settimeout(1)
                client.quit()
    except smtplib.SMTPResponseException as error:
        if line.may_have_acted:
            raise
        raise Refused(f"{line.server} answered: {error.smtp_code} {said(error.smtp_error)}.") from None


def send(line: Line, client: smtplib.SMTP, sender: str, recipients: list[str], message: bytes) -> None:
    def require(what: str, answer: tuple[int, bytes]) -> None:
        if answer[0] not in (250, 251):
            raise Refused(f"Nothing was sent. {line.server} refused {what}: {answer[0]} {said(answer[1])}.")

    require(f"the sender {sender}", client.docmd("MAIL", f"FROM:<{sender}>"))
    for recipient in recipients:
        require(recipient, client.docmd("RCPT", f"TO:<{recipient}>"))
    line.about_to_act()
    try:
        answer = client.data(message)
    except smtplib.SMTPDataError as error:  # Before any of the message has gone.
        answer = error.smtp_code, said(error.smtp_error).encode()
    if answer[0] != 250 and not 400 <= answer[0] < 600:
        raise ConnectionError("its answer made no sense")
    require("the message", answer)
