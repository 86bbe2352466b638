"""What is done on the IMAP server. All of it blocks. Only a change selects a folder for writing."""

import contextlib
import imaplib
import re
import socket
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from imapclient import IMAPClient
from imapclient.exceptions import LoginError, ProtocolError
from imapclient.imapclient import _literal

from clawmini.config.mail import MailAccount
from clawmini.core import limits, text
from clawmini.core.errors import NotFound, Refused
from clawmini.integrations.mail.connection import Line, LoginRefused, said

Use = Literal["trash", "archive", "drafts", "sent"]

INBOX = "INBOX"
_USUAL_NAMES: dict[Use, tuple[str, ...]] = {
    "trash": ("Trash", "Deleted Items", "Deleted Messages", "Deleted"),
    "archive": ("Archive", "Archives"),
    "drafts": ("Drafts", "Draft"),
    "sent": ("Sent", "Sent Items", "Sent Messages"),
}
_WINDOW = 10_000  # Messages searched at once, so that the list of hits stays short.
_HEADER_BYTES = 16 * limits.KIB
_SUMMARY = f"BODY.PEEK[HEADER.FIELDS (FROM TO SUBJECT DATE)]<0.{_HEADER_BYTES}>"
_PASSING = re.compile(r"\[(UNAVAILABLE|INUSE|LIMIT|SERVERBUG)\]|too many simultaneous", re.IGNORECASE)
_KEYWORD = re.compile(r"[\w$.:/+-]+", re.ASCII)
_MARKS = ("\\Seen", "\\Flagged")


class MessageId(NamedTuple):
    """A UID names a message only together with its folder's UIDVALIDITY."""

    folder: str
    validity: int
    uid: int

    @classmethod
    def parse(cls, written: str) -> "MessageId":
        if not (found := re.fullmatch(r"(.{1,500})/([0-9]{1,20})/([1-9][0-9]{0,9})", written)):
            raise Refused(f"{written[:80]!r} is no message's id. Use one that search_emails gave.")
        return cls(found[1], int(found[2]), int(found[3]))

    def __str__(self) -> str:
        return f"{self.folder}/{self.validity}/{self.uid}"


class Found(NamedTuple):
    """`data` is the message's beginning, or some of its headers."""

    id: MessageId
    data: bytes
    size: int
    flags: list[str]


class _Wire(imaplib.IMAP4):
    """On our own socket, and with a bound on what a server may send."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._room = limits.MAIL_BYTES + 4 * limits.MIB
        super().__init__(line.server.host, line.server.port)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        return self._line.connect()

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise self.abort("it sent more than was asked for")

    def read(self, size: int) -> bytes:
        self._spend(size)
        return super().read(size)

    def readline(self) -> bytes:
        line = super().readline()
        self._spend(len(line))
        return line


class _Client(IMAPClient):  # type: ignore[misc]
    def __init__(self, line: Line) -> None:
        self._line = line
        super().__init__(line.server.host, line.server.port, ssl=not line.server.starttls)
        self._imap.debug = 0  # Or else it formats each message for a log that nobody keeps.

    def _create_IMAP4(self) -> _Wire:  # noqa: N802
        return _Wire(self._line)


def _words(error: Exception) -> str:
    """The libraries put a server's words into their own as the repr of bytes."""
    return said(re.sub(r"""\[?\bb(['"])(.*)\1\]?$""", r"\2", str(error).partition("\n")[0]))


def _log_in(client: Any, user: str, password: str) -> None:
    try:
        if client.has_capability("AUTH=PLAIN"):
            client.plain_login(user, password)
        elif (user + password).isascii():
            client.login('"' + re.sub(r'["\\]', r"\\\g<0>", user) + '"', password)
        else:
            raise LoginRefused("it takes only ASCII in a name or password")
    except LoginError as error:
        if isinstance(error.__context__, imaplib.IMAP4.abort) or _PASSING.search(str(error)):
            raise ConnectionError(_words(error)) from None
        raise LoginRefused(_words(error)) from None


@contextlib.contextmanager
def session(line: Line, account: MailAccount, password: str) -> Iterator["Session"]:
    try:
        client = _Client(line)
        try:
            if line.server.starttls:
                if not client.has_capability("STARTTLS"):
                    raise Refused(f"{line.server} offers no TLS, so no password was sent. Try port 993.")
                client.starttls(line.tls)
            client.socket().settimeout(limits.MAIL_SECONDS)
            _log_in(client, account.user or account.address, password)
            yield Session(client, line, account)
            with contextlib.suppress(OSError, imaplib.IMAP4.error):  # The work is done.
                client.socket().settimeout(1)
                client.logout()
        finally:
            with contextlib.suppress(OSError):
                client.shutdown()
    except (imaplib.IMAP4.abort, ProtocolError) as error:
        raise ConnectionError(_words(error)) from None
    except imaplib.IMAP4.error as error:
        raise Refused(f"{line.server} answered: {_words(error)}.") from None


def term(words: str) -> bytes:
    """Text to search for. The library would send a word such as `*` or `{5}` bare, and a line break as it is."""
    literal: bytes = _literal(" ".join(words.replace("\0", " ").split()).encode(errors="replace"))
    return literal


class Session:
    def __init__(self, client: Any, line: Line, account: MailAccount) -> None:
        self._client = client
        self._line = line
        self._account = account

    @property
    def is_gmail(self) -> bool:
        return bool(self._client.has_capability("X-GM-EXT-1"))

    def folders(self) -> dict[str, list[str]]:
        """With the special uses of each."""
        found = {}
        for attributes, _, name in self._client.list_folders():
            marks = {mark.decode(errors="replace").lstrip("\\").lower() for mark in attributes}
            if not marks & {"noselect", "nonexistent"}:
                found[name] = sorted(marks & {*_USUAL_NAMES, "all", "junk"})
        return found

    def folder_for(self, use: Use) -> str:
        """The one that the settings name, or the server marks, or that has a usual name. With none, it is made."""
        if chosen := getattr(self._account.folders, use):
            return str(chosen)
        folders, mark = self.folders(), "all" if use == "archive" and self.is_gmail else use
        names = [name for name, marks in folders.items() if mark in marks]
        for usual in _USUAL_NAMES[use]:
            names += [name for name in folders if re.fullmatch(f"({INBOX}[./])?{usual}", name, re.IGNORECASE)]
        if names:
            return names[0]
        personal = self._client.has_capability("NAMESPACE") and self._client.namespace().personal
        name = (personal[0][0] if personal else "") + _USUAL_NAMES[use][0]
        self._client.create_folder(name)
        self._client.subscribe_folder(name)
        return name

    def state(self) -> tuple[int, int, int]:
        """The inbox's UIDVALIDITY, next UID and number of messages. A server knows these without looking at any."""
        status = self._client.folder_status(INBOX, ["UIDVALIDITY", "UIDNEXT", "MESSAGES"])
        return status[b"UIDVALIDITY"], status[b"UIDNEXT"], status[b"MESSAGES"]

    def _open(self, folder: str, *, to_change: bool = False) -> dict[bytes, Any]:
        try:
            return dict(self._client.select_folder(folder, readonly=not to_change))
        except imaplib.IMAP4.readonly:
            raise Refused(f"The folder {folder[:80]!r} is read-only.") from None
        except imaplib.IMAP4.abort:
            raise
        except imaplib.IMAP4.error as error:
            raise NotFound(
                f"The folder {folder[:80]!r} cannot be opened ({_words(error)}). list_folders has the names."
            ) from None

    def _open_with(self, ids: Sequence[MessageId], *, to_change: bool = False) -> dict[bytes, Any]:
        """Open the folder of these messages, which must all still be there."""
        if len({each.folder for each in ids}) > 1:
            raise Refused("These messages lie in several folders. Make one call for each folder.")
        opened = self._open(ids[0].folder, to_change=to_change)
        if any(each.validity != opened[b"UIDVALIDITY"] for each in ids):
            raise NotFound("The server has renumbered that folder, so its old ids are void. Search again.")
        there = self._client.search(["UID", ",".join(str(each.uid) for each in ids)])
        if gone := [str(each) for each in ids if each.uid not in there]:
            raise NotFound(f"No longer there: {', '.join(gone)}. Nothing was done. Search again.")
        return opened

    def _fetch(self, folder: str, validity: int, uids: list[int], part: str) -> list[Found]:
        fetched, found = self._client.fetch(uids, ["FLAGS", "RFC822.SIZE", part]), []
        for uid, items in fetched.items():
            data = next((value for name, value in items.items() if name.startswith(b"BODY[")), None)
            flags = [
                flag.decode(errors="replace") if isinstance(flag, bytes) else str(flag)
                for flag in items.get(b"FLAGS", ())
            ]
            found.append(Found(MessageId(folder, validity, uid), data or b"", items.get(b"RFC822.SIZE", 0), flags))
        return found

    def _lowest_uid(self, top: int) -> int:
        """Of the window that ends at this position. Some servers would read positions in a search as UIDs."""
        if top <= _WINDOW:
            return 1
        self._client.use_uid = False
        fetched = self._client.fetch([top - _WINDOW + 1], ["UID"])
        self._client.use_uid = True
        return next((items[b"UID"] for items in fetched.values()), 1)

    def search(self, folder: str, criteria: list[Any], most: int, before: MessageId | None) -> list[Found]:
        """The newest first."""
        opened = self._open(folder)
        validity, uids = opened[b"UIDVALIDITY"], list[int]()
        if before and (before.folder, before.validity) != (folder, validity):
            raise NotFound("`before` is from another folder, or the server has renumbered it. Search again.")
        end = before.uid if before else opened.get(b"UIDNEXT", 2**31)
        charset = None if all(each.isascii() for each in criteria if isinstance(each, bytes)) else "UTF-8"
        for top in range(opened[b"EXISTS"], 0, -_WINDOW):
            if len(uids) < most and (low := self._lowest_uid(top)) < end:
                hits = self._client.search(["UID", f"{low}:{end - 1}", "UNDELETED", *criteria], charset)
                uids, end = uids + sorted(hits, reverse=True), low
        return self._fetch(folder, validity, uids[:most], _SUMMARY)

    def arrivals(self, validity: int, first: int, end: int) -> tuple[list[Found], int]:
        """The inbox's newest messages with UIDs from `first` to before `end`, and how many more there are."""
        opened = self._open(INBOX)
        if opened[b"UIDVALIDITY"] != validity or not opened[b"EXISTS"]:
            return [], 0
        if end - first > _WINDOW:
            first = max(first, self._lowest_uid(opened[b"EXISTS"]))
        uids = sorted(self._client.search(["UID", f"{first}:{end - 1}"]))
        newest = uids[-limits.OBSERVED_MAILS :]
        return self._fetch(INBOX, validity, newest, _SUMMARY), len(uids) - len(newest)

    def message(self, wanted: MessageId) -> Found:
        self._open_with([wanted])
        for found in self._fetch(wanted.folder, wanted.validity, [wanted.uid], f"BODY.PEEK[]<0.{limits.MAIL_BYTES}>"):
            return found
        raise NotFound(f"No longer there: {wanted}. Search again.")

    def store(self, use: Use, message: bytes, flags: list[str]) -> str:
        """Return the folder."""
        folder = self.folder_for(use)
        self._line.about_to_act()
        self._client.append(folder, message, flags)
        return folder

    def keep_sent(self, message: bytes, message_id: str) -> None:
        """Some providers file a copy themselves."""
        if not self.is_gmail and not self.search(
            self.folder_for("sent"), ["HEADER", "Message-ID", term(message_id)], 1, None
        ):
            self.store("sent", message, ["\\Seen"])

    def move(self, ids: Sequence[MessageId], use: Use) -> str:
        """Say what was done. A plain EXPUNGE would also destroy what another client has marked, so none is sent."""
        client, uids, target = self._client, [each.uid for each in ids], self.folder_for(use)
        self._open_with(ids, to_change=True)
        if target == ids[0].folder:
            return f"Nothing was moved: messages in {target} stay there."
        done = f"Moved {text.count(len(uids), 'message')} to {target}. Ids change with the folder."
        self._line.about_to_act()
        if client.has_capability("MOVE"):
            client.move(uids, target)
            return done
        client.copy(uids, target)
        client.add_flags(uids, ["\\Deleted"], silent=True)
        if not client.has_capability("UIDPLUS"):
            return f"{done} The originals are marked as deleted, and go when the user's mail program next tidies up."
        client.uid_expunge(uids)
        return done

    def label(self, ids: Sequence[MessageId], added: list[str], removed: list[str]) -> None:
        """Gmail has labels, and other servers have keywords. No label may delete."""
        client, uids = self._client, [each.uid for each in ids]
        own = [label for label in (*added, *removed) if label not in _MARKS]
        kept = {flag.decode().lower() for flag in self._open_with(ids, to_change=True).get(b"PERMANENTFLAGS", [b"\\*"])}
        barred = {"trash", "bin", "spam", "inbox"}
        if own and self.is_gmail:
            bins = [name.lower() for name, marks in self.folders().items() if {"trash", "junk"} & {*marks}]
            barred |= {name.rpartition("/")[2] for name in bins}
        for label in own:
            if label.startswith(("\\", "[")) or label.strip().lower() in barred:
                raise Refused(f"{label!r} is no label. Of the server's own marks, only \\Seen and \\Flagged are.")
            if not self.is_gmail and not _KEYWORD.fullmatch(label):
                raise Refused(f"{label!r} cannot be a label on this server. Use ASCII letters, digits, - and _.")
            if not self.is_gmail and not kept & {"\\*", label.lower()}:
                raise Refused(f"This server cannot keep the label {label!r}. It has \\Seen and \\Flagged.")
        self._line.about_to_act()
        for labels, flag, tag in (
            (added, client.add_flags, client.add_gmail_labels),
            (removed, client.remove_flags, client.remove_gmail_labels),
        ):
            if flags := [label for label in labels if label in _MARKS or not self.is_gmail]:
                flag(uids, flags, silent=True)
            if tags := [label for label in labels if label not in flags]:
                tag(uids, tags, silent=True)
