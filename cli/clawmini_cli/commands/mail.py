"""`clawmini mail`."""

import os
import sys
from collections.abc import Callable
from typing import Any

import click

from clawmini.core.errors import Refused
from clawmini.core.mail_providers import PROVIDERS, servers_of
from clawmini_cli.dialogues import accounts
from clawmini_cli.output import json_option, warn

_NONE = "none"
_TLS = click.Choice(["implicit", "starttls"])


def _password_options(command: Callable[..., None]) -> Callable[..., None]:
    own = click.option("--password-env", metavar="VARIABLE", help="Take the password from there, not from the input.")
    smtp = click.option("--smtp-password-env", metavar="VARIABLE", help="The same, for --smtp-user.")
    return own(smtp(command))


def _password(question: str, variable: str | None) -> str:
    if variable is None:
        return accounts.secret(question)
    if not (value := os.environ.get(variable, "").strip("\r\n")):
        raise Refused("That variable is empty or not exported. Give the variable's name, not the password itself.")
    return value


def _checked(key: str, given: str | None, question: str, flag: str) -> str:
    from clawmini.config.mail import MailAccount

    def fault(answer: str) -> str | None:
        entry: dict[str, Any] = {"address": "ann@example.com", "imap": "example.com", key: answer}
        return found[1] if (found := MailAccount(**entry).fault()) else None

    return accounts.checked(given, question, flag, fault)


def _login(settings: dict[str, Any], variable: str | None, smtp_variable: str | None) -> dict[str, str]:
    known = next((provider for provider in PROVIDERS.values() if provider.imap == settings["imap"]), None)
    if known and variable is None and sys.stdin.isatty():
        warn(f"Your usual password will not work. Make an app password at {known.passwords}.")
    login = {"password": _password("The app password" if known else "The password", variable)}
    if settings.get("smtpUser") or smtp_variable:
        login["smtpPassword"] = _password("The SMTP password", smtp_variable)
    return login


@click.group()
def mail() -> None:
    """Let an agent read your mail and write drafts. Sending and deleting start out denied."""


@mail.command()
@click.argument("name", default="mail")
@click.option("--address", help="Your mail address.")
@click.option("--provider", type=click.Choice(list(PROVIDERS)), help="Its servers, if the address does not tell.")
@click.option("--imap", metavar="HOST[:PORT]", help="The server that has your mail. The usual port is 993.")
@click.option("--smtp", metavar="HOST[:PORT]", help=f"The server that sends, or '{_NONE}'. The usual port is 465.")
@click.option("--imap-tls", type=_TLS, help="How TLS begins. By default, STARTTLS only on port 143.")
@click.option("--smtp-tls", type=_TLS, help="How TLS begins. By default, STARTTLS only on ports 25, 587 and 2525.")
@click.option("--ca-file", type=click.Path(exists=True, dir_okay=False), help="Also trust this authority (PEM).")
@click.option("--user", help="The name to log in with, if it is not the address.")
@click.option("--smtp-user", help="For an SMTP server with a login of its own.")
@click.option("--sender-name", help="Your name, as recipients see it.")
@_password_options
@accounts.readers_option
@json_option
def add(name: str, readers: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Add a mailbox, and test both connections. It asks for what the flags leave out."""
    allowed = accounts.choose_readers(name, readers)
    address = _checked("address", given["address"], "Your mail address", "--address")
    known, smtp = servers_of(address, given["provider"], given["imap"], given["smtp"])
    answer = _checked("imap", known, f"Its IMAP server, or one of {', '.join(PROVIDERS)}", "--imap or --provider")
    imap, smtp = servers_of(address, None, answer, smtp)
    smtp = _checked("smtp", smtp, f"Its SMTP server, or '{_NONE}'", f"--smtp (a server, or '{_NONE}')")
    settings = {
        "address": address,
        "senderName": given["sender_name"],
        "imap": imap,
        "imapTls": given["imap_tls"],
        "smtp": None if smtp == _NONE else smtp,
        "smtpTls": given["smtp_tls"],
        "user": given["user"],
        "smtpUser": given["smtp_user"],
        "caFile": given["ca_file"] and os.path.abspath(given["ca_file"]),
    }
    if not known and imap == answer and not given["user"]:
        user = accounts.answer_to("The name to log in with", "--user", address)
        settings["user"] = None if user == address else user
    login = _login(settings, given["password_env"], given["smtp_password_env"])
    accounts.add_account(name, "mail", settings, login, allowed, as_json)


@mail.command()
@click.argument("name", required=False)
@_password_options
@json_option
def login(name: str | None, password_env: str | None, smtp_password_env: str | None, as_json: bool) -> None:
    """Give a new password. The lists, the grants and what was observed stay."""
    account = accounts.named("mail", name)
    accounts.log_in_again(account["name"], _login(account["settings"], password_env, smtp_password_env), as_json)


accounts.add_shared_commands(mail, "mail")
