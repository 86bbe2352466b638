#!/usr/bin/env python3
"""A policy's wrapper script: it sends one plain-text mail, and is the only thing that reads the password.

Every argument comes from the agent. So the server, the sender and the password are not options, and the body must be a
file that was pinned and shown on the card.
"""

import argparse
import json
import os
import smtplib
import ssl
import sys
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path

FOLDER = Path(os.environ["CLAWMINI_WORKSPACE"], ".clawmini")
ACCOUNT = FOLDER / "send-email.json"


def pinned_text(path: str) -> str:
    """Any other path could name a file of the host's, such as the one with the password."""
    if not Path(path).resolve().is_relative_to((FOLDER / "tmp/pinned").resolve()):
        raise argparse.ArgumentTypeError("pass the file with --file body=PATH, and write {{body}} here")
    return Path(path).read_text(encoding="utf-8")


def send(to: list[str], subject: str, body: str) -> None:
    account = json.loads(ACCOUNT.read_bytes())
    mail = EmailMessage()  # It refuses a line break in a header, which could add a recipient.
    mail["From"], mail["To"], mail["Subject"] = account["address"], ", ".join(to), subject
    mail["Date"], mail["Message-ID"] = formatdate(localtime=True), make_msgid(domain=account["address"].split("@")[-1])
    mail.set_content(body, cte="quoted-printable")

    tls = ssl.create_default_context(cafile=account.get("caFile"))
    with smtplib.SMTP(account["server"], account["port"], timeout=60) as server:
        server.starttls(context=tls)
        server.login(account["address"], account["password"])
        refused = server.send_message(mail)
    if refused:
        sys.exit(f"Sent to all but {', '.join(refused)}, which the server refused.")
    print(f"Sent to {mail['To']}.")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="clawmini-lite request send-email --file body=PATH --",
        description="Sends a plain-text mail from the user's address.",
        allow_abbrev=False,
    )
    parser.add_argument("--to", required=True, action="append", metavar="ADDRESS", help="may be repeated")
    parser.add_argument("--subject", required=True, metavar="TEXT")
    parser.add_argument("--body", required=True, type=pinned_text, metavar="{{body}}")
    asked = parser.parse_args()
    try:
        send(asked.to, asked.subject, asked.body)
    except KeyError as error:
        sys.exit(f"Sending failed: add {error} to {ACCOUNT}")
    except (OSError, ValueError) as error:
        sys.exit(f"Sending failed: {error}")


if __name__ == "__main__":
    main()
