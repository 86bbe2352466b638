"""Reading a message as well as it can be read, whatever its character sets and however broken it is."""

import binascii
import codecs
import contextlib
import mimetypes
import re
import time
from collections.abc import Iterator
from email import utils
from email.errors import HeaderParseError, MessageError
from email.header import decode_header
from email.message import Message
from email.parser import BytesFeedParser, BytesHeaderParser
from email.policy import Compat32
from typing import NamedTuple

from clawmini.core import limits, text
from clawmini.integrations.mail.html_text import html_text

_HEADER_CHARACTERS = 8000
_CHUNK_BYTES = 16 * limits.KIB
_LINES = limits.MAIL_BYTES // 60  # A line costs memory however short it is.
_PARSE_SECONDS = 10
_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=(?:\s*=\?[^?\s]+\?[bq]\?[^?]*\?=)*", re.IGNORECASE)
_META_CHARSET = re.compile(rb"""charset=["']?([\w-]+)""", re.IGNORECASE)
# Mail programs name a narrow set and use a wider one, or use a name that Python lacks.
_WIDER = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "big5": "cp950",
    "iso2022_jp": "iso2022_jp_ext",
}
_OTHER_NAMES = {"windows-874": "cp874", "windows-31j": "cp932", "unicode-1-1-utf-7": "utf-7", "mac-roman": "mac_roman"}
_NO_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape", "undefined")


def decoded(data: bytes, charset: str | None) -> str:
    if not data.isascii():
        with contextlib.suppress(UnicodeError):  # Text in another set is hardly ever valid UTF-8.
            return data.decode("utf-8-sig")
    name = re.sub(r"^x-|-[ie]$|\*.*", "", (charset or "").strip().lower())
    with contextlib.suppress(LookupError, ValueError):
        if (codec := codecs.lookup(_OTHER_NAMES.get(name, name)).name) not in _NO_CHARSETS:
            return data.decode(_WIDER.get(codec, codec), "replace")
    return data.decode("cp1252", "replace")


def _raw(words: str) -> bytes:
    return words.encode(errors="surrogateescape")


class _Tolerant(Compat32):
    """Headers stay as they came, but short: the package takes quadratic time over some."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return re.sub(r"\r?\n", "", value[:_HEADER_CHARACTERS])


_TOLERANT = _Tolerant()


def _line(value: str, charset: str | None = None) -> str:
    def words(found: re.Match[str]) -> str:
        try:
            pieces = decode_header(found[0])
        except (HeaderParseError, ValueError):
            return found[0]
        return "".join(it if isinstance(it, str) else decoded(it, named) for it, named in pieces)

    plain = value if value.isascii() else decoded(_raw(value), charset)
    return text.harmless(" ".join(_ENCODED_WORDS.sub(words, plain).split()))


def _parameter(part: Message, name: str, header: str = "content-type") -> str:
    try:
        value = part.get_param(name, "", header)
    except (TypeError, ValueError, IndexError):  # From continuations that do not fit together.
        return ""
    if isinstance(value, tuple):
        return " ".join(text.harmless(decoded(value[2].encode("latin-1", "surrogateescape"), value[0])).split())
    return _line(value)


class Headers:
    def __init__(self, data: bytes) -> None:
        self._message = BytesHeaderParser(policy=_TOLERANT).parsebytes(data[: 256 * limits.KIB])

    def line(self, name: str, most: int = 2000) -> str:
        return text.shorten(_line(self._message.get(name, ""), _parameter(self._message, "charset")), most)

    @property
    def sender(self) -> str:
        """A long name does not push the address out of sight."""
        with contextlib.suppress(RecursionError):
            name, address = utils.parseaddr(self._message.get("From", ""))
            if name and "@" in address and self._message["From"].rstrip().endswith(f"<{address}>"):
                return f"{text.shorten(_line(name), 80)} <{text.shorten(_line(address), 120)}>"
        return self.line("From", 200) or "an unknown sender"


class Attachment(NamedTuple):
    name: str
    part: Message

    @property
    def data(self) -> bytes:
        if not self.part.is_multipart():
            return _content(self.part)
        try:
            return b"".join(inner.as_bytes() for inner in _children(self.part))
        except (ValueError, TypeError, LookupError, RecursionError, MessageError):  # It cannot write all that it reads.
            return b"\n".join(_content(inner) for inner in self.part.walk() if not inner.is_multipart())


def _children(part: Message) -> list[Message]:
    payload = part.get_payload() if part.is_multipart() else []
    return [child for child in payload if isinstance(child, Message)]


def _content(part: Message) -> bytes:
    if encoding := part.get("Content-Transfer-Encoding", "").strip(' \t";').lower():
        part.replace_header("Content-Transfer-Encoding", encoding)
    if encoding == "base64":
        with contextlib.suppress(ValueError, LookupError):  # The package mends more, but makes several copies.
            return binascii.a2b_base64(str(part.get_payload()))
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _file_name(part: Message) -> str:
    return _parameter(part, "filename", "content-disposition") or _parameter(part, "name")


def _is_attached(part: Message) -> bool:
    if part.get_content_maintype() == "multipart":
        return False
    is_text = part.get_content_type() in ("text/plain", "text/html") or part.get_content_maintype() == "message"
    return not is_text or bool(_file_name(part)) or part.get_content_disposition() == "attachment"


def _text(part: Message) -> str:
    """A multipart whose boundary is missing is read as one text."""
    if part.is_multipart():
        if part.get_content_subtype() == "alternative":
            choices = sorted(_children(part), key=lambda child: child.get_content_type() != "text/plain")
            return next(filter(None, (_text(child) for child in choices if not _is_attached(child))), "")
        texts = [_text(child) for child in _children(part) if not _is_attached(child)]
        if part.get_content_type() == "message/rfc822":
            about = [(name, inner.get(name)) for inner in _children(part) for name in ("From", "Date", "Subject")]
            texts.insert(0, "\n".join(["An enclosed message:", *(f"{n}: {_line(it)}" for n, it in about if it)]))
        return "\n\n".join(filter(None, texts))
    whole, charset = _content(part), _parameter(part, "charset")
    data, cut = whole[: limits.MAIL_TEXT_BYTES], "\n[The rest is left out.]" * (len(whole) > limits.MAIL_TEXT_BYTES)
    if part.get_content_type() != "text/html":
        return decoded(data, charset).strip() + cut
    named = _META_CHARSET.search(data[:2048])
    return html_text(decoded(data, charset or (named and named[1].decode()))) + cut


def _attachments(part: Message) -> Iterator[Attachment]:
    if _is_attached(part):
        name = _file_name(part) or "attachment" + (mimetypes.guess_extension(part.get_content_type()) or "")
        yield Attachment(name[-200:], part)
    else:
        for child in _children(part):
            yield from _attachments(child)


class Mail:
    """It is whole unless the server's copy is larger, or it has more lines or parts than any real message."""

    def __init__(self, data: bytes, size: int) -> None:
        self.headers = Headers(data)
        self.is_whole = len(data) < limits.MAIL_BYTES or size <= len(data)
        try:
            root = self._parse(data)
            self.attachments = list(_attachments(root))
            body = "" if _is_attached(root) else _text(root)
        except (RecursionError, TypeError, ValueError, IndexError):  # The package gives up on some nests and headers.
            self.attachments, self.is_whole = [], False
            body = decoded(re.split(rb"\r?\n\r?\n", data[: limits.MAIL_TEXT_BYTES], maxsplit=1)[-1], None)
        self.text = text.harmless(re.sub(r"\r\n?", "\n", body[: 2 * limits.MAIL_TEXT_BYTES]))

    def _parse(self, data: bytes) -> Message:
        parts = lines = 0

        def counted(policy: Compat32 = _TOLERANT) -> Message:
            nonlocal parts
            parts += 1
            return Message(policy)

        parser, began = BytesFeedParser(counted, policy=_TOLERANT), time.thread_time()
        for start in range(0, len(data), _CHUNK_BYTES):
            if parts > limits.MAIL_PARTS or lines > _LINES or time.thread_time() - began > _PARSE_SECONDS:
                self.is_whole = False
                break
            chunk = data[start : start + _CHUNK_BYTES]
            lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
            parser.feed(chunk)
        root: Message = parser.close()
        return root
