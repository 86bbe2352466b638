"""A message that an agent has written. Its card and its bytes are made from the same checked parts."""

import re
from datetime import datetime
from email import charset, policy, utils
from email.header import Header
from email.message import Message
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from clawmini.config.mail import MailAccount, plain_address
from clawmini.core import limits, text
from clawmini.core.errors import Refused, TooLarge

_NAMED = re.compile(r"([^<>]*)<([^<>]*)>")
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_AS_IT_IS = re.compile(r"(?!.*=\?)[ -~]{0,68}")
_ON_THE_WIRE = policy.compat32.clone(linesep="\r\n")
_UTF8 = charset.Charset("utf-8")
_UTF8.body_encoding = charset.QP


class Writing(Struct, forbid_unknown_fields=True):
    to: Annotated[list[str], Meta(description="Each is ann@example.com or Ann <ann@example.com>.")]
    subject: Annotated[str, Meta(max_length=900)]
    body: Annotated[str, Meta(description="Plain text.")]
    cc: list[str] = []
    bcc: list[str] = []
    in_reply_to: Annotated[str, Meta(description="For a reply: the Message-ID that read_email showed.")] = ""


class Person(NamedTuple):
    name: str
    address: str

    @classmethod
    def parse(cls, written: str) -> "Person":
        named = _NAMED.fullmatch(written.strip(" ")) if len(written) < 400 else None
        name, address = (named[1].strip(' "'), named[2]) if named else ("", written.strip(" "))
        if not (plain := plain_address(address)) or not name.isprintable() or "=?" in name or "@" in name:
            raise Refused(
                f"{written[:120]!r} is not one address. Write ann@example.com or Ann <ann@example.com>, on one line."
            )
        return cls(name, plain)

    def __str__(self) -> str:
        return f"{self.name} <{self.address}>" if self.name else self.address


class Letter:
    def __init__(self, account: MailAccount, writing: Writing) -> None:
        if len(writing.to) + len(writing.cc) + len(writing.bcc) > limits.MAIL_RECIPIENTS:
            raise TooLarge(f"A message may have {limits.MAIL_RECIPIENTS} recipients. Name fewer.")
        if len(writing.body.encode()) > limits.ARGUMENT_BYTES:
            raise TooLarge(f"A message may have {text.size(limits.ARGUMENT_BYTES)} of text. Write less.")
        if writing.in_reply_to and not _MESSAGE_ID.fullmatch(writing.in_reply_to):
            raise Refused("in_reply_to is the Message-ID that read_email showed, such as <1234@example.com>.")
        fields = {"To": writing.to, "Cc": writing.cc, "Bcc": writing.bcc}
        self.sender = Person(account.sender_name or "", plain_address(account.address))
        self._people = {field: list(map(Person.parse, written)) for field, written in fields.items() if written}
        self._subject = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", writing.subject).split())
        self._body = re.sub(r"\r\n?", "\n", writing.body)
        self._in_reply_to = writing.in_reply_to
        self.message_id = utils.make_msgid(domain=self.sender.address.partition("@")[2])

    @property
    def recipients(self) -> list[str]:
        return list(dict.fromkeys(person.address for people in self._people.values() for person in people))

    def shown(self) -> str:
        lines = [f"From: {self.sender}"]
        lines += [f"{field}: {person}" for field, people in self._people.items() for person in people]
        lines += [f"In reply to: {self._in_reply_to}"] if self._in_reply_to else []
        return "\n".join([*lines, f"Subject: {self._subject}", "", self._body])

    def encoded(self, now: datetime, *, with_bcc: bool) -> bytes:
        """By the package's older interface: the newer one would decode a subject that looks encoded."""
        message = Message()
        for field, people in {"From": [self.sender], **self._people}.items():
            if with_bcc or field != "Bcc":
                message[field] = ", ".join(map(utils.formataddr, people))
        is_plain = _AS_IT_IS.fullmatch(self._subject)
        message["Subject"] = self._subject if is_plain else Header(self._subject, _UTF8, header_name="Subject")  # type: ignore[assignment]
        message["Date"] = utils.format_datetime(now)
        message["Message-ID"] = self.message_id
        if self._in_reply_to:
            message["In-Reply-To"] = message["References"] = self._in_reply_to
        message.set_payload(self._body.removesuffix("\n") + "\n", _UTF8)
        return message.as_bytes(policy=_ON_THE_WIRE)
