"""Mail as it really comes."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawmini.integrations.mail.mime import Headers, Mail

MIXED = b"Content-Type: multipart/mixed; boundary=b\r\n\r\n"


def read(data):
    return Mail(data, len(data))


@pytest.mark.parametrize(
    ("declared", "real", "words"),
    [
        ("iso-8859-1", "cp1252", "“café” €"),
        ("iso-8859-1", "utf-8", "café"),
        ("us-ascii", "latin-1", "café"),
        ("no-such-set", "latin-1", "café"),
        ("base64", "utf-8", "plain"),
        ("koi8-r", "koi8-r", "Привет"),
        ("gb2312", "gbk", "朱镕基"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("iso-2022-jp", "iso-2022-jp", "こんにちは"),
        ("x-sjis", "cp932", "①日本"),
        ("iso-8859-8-i", "iso-8859-8", "שלום"),
        ("windows-874", "cp874", "สวัสดี"),
        ("utf-16", "utf-16", "café"),
    ],
)
def test_any_character_set(declared, real, words):
    encoded = base64.b64encode(words.encode(real)).decode()
    headers = f"Subject: Re: =?{declared}?B?{encoded}?=\nContent-Type: text/plain; charset={declared}\n"

    mail = read(f"{headers}Content-Transfer-Encoding: Base64 \n\n{encoded}".encode())

    assert (mail.headers.line("Subject"), mail.text) == (f"Re: {words}", words)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (b"caf\xe9", "café"),
        ("café =?utf-8?q?th=C3?=\r\n =?utf-8?q?=A9?=".encode(), "café thé"),
        (b"=?utf-8?b?Y?= left", "=?utf-8?b?Y?= left"),
        (b"=?utf-8?q?a=0D=0Ab=1B[2J?=", "a b\\x1b[2J"),
    ],
)
def test_a_subject_is_one_harmless_line(written, shown):
    assert Headers(b"Subject: " + written + b"\r\n\r\n").line("Subject") == shown


@pytest.mark.parametrize(
    "data",
    [
        b"no headers, the words",
        MIXED + b"no boundary, the words",
        MIXED + b"--b\r\n\r\nnever closed, the words",
        b"Content-Type: multipart/mixed\r\n\r\nthe words",
        b"Content-Type: nonsense\r\nContent-Transfer-Encoding: 9bit\r\n\r\nthe words",
        b"Content-Transfer-Encoding: base64\r\n\r\ndGhlIHdv\r\ncmRzIQ",
        b"Content-Type: text/plain; name*=a; name*0=b\r\n\r\nthe words",
        MIXED + b"--b\r\nContent-Type: message/rfc822\r\n\r\nSubject: Inner\r\n\r\nthe words\r\n--b--",
        MIXED.replace(b"mixed", b"alternative") + b"--b\n\n \n--b\nContent-Type: text/html\n\n<![x[<b>the</b> words",
        b"Content-Type: message/rfc822\n\n" * 2000 + b"the words",
    ],
    ids=range(10),
)
def test_broken_mime_still_gives_its_words(data):
    mail = read(data)

    assert "the words" in mail.text
    assert mail.is_whole == (len(data) < 10_000)


def test_html_becomes_text_with_its_links():
    html = b"""<head><meta charset="koi8-r"><title>T</title><style>p {}</style></head><body><h1>\xe4\xc1</h1>
    <p>Tea &amp;
    cake<br>at <a href="https://example.com/map">ours</a><script>x()</script><ul><li>One<li>Two</ul>AT&T"""

    shown = read(b"Content-Type: text/html\n\n" + html).text

    assert shown == "Да\n\nTea & cake\nat ours <https://example.com/map>\n\n- One\n- Two\n\nAT&T"


def test_attachments_are_listed_by_their_real_names():
    parts = [
        b"\r\nSee these.",
        b"Content-Disposition: attachment; filename*=utf-8''r%C3%A9sum%C3%A9.txt\r\n\r\none",
        b'Content-Type: application/pdf; name="=?utf-8?q?=C3=BC.pdf?="\nContent-Transfer-Encoding: base64\n\nAP8=',
        b"Content-Type: image/png\r\n\r\nthree",
    ]

    mail = read(MIXED + b"".join(b"--b\r\n" + part + b"\r\n" for part in parts) + b"--b--")

    assert mail.text == "See these."
    listed = [(each.name, each.data) for each in mail.attachments]
    assert listed == [("résumé.txt", b"one"), ("ü.pdf", b"\0\xff"), ("attachment.png", b"three")]


def test_endless_parts_meet_a_limit():
    mail = read(MIXED + b"--b\r\n\r\npart\r\n" * 100_000)

    assert not mail.is_whole
    assert 200 <= mail.text.count("part") < 2000


PIECES = [
    *(MIXED, b"--b\r\n", b"--b--", b"\r\n", b"\n", b"From: ", b"Subject: ", b"=?utf-7?q?+2AA-?=", b"=?\xff?b?", b"?="),
    *(b"Content-Type: ", b"text/html", b"message/rfc822", b"message/delivery-status", b"; charset=", b"; name*="),
    *(b"; name=", b"x''%ff", b"Content-Transfer-Encoding: ", b"base64", b"uuencode", b"\0", b"\xe9", b'"', b"<", b"("),
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), min_size=5, max_size=30))
def test_whatever_comes_gives_text_that_can_be_stored(pieces):
    mail = read(b"".join(pieces))

    lines = [mail.headers.sender, mail.headers.line("Subject"), *(each.name for each in mail.attachments)]
    assert "\n" not in "".join(lines)
    assert b"\0" not in "".join([*lines, mail.text]).encode()
    assert all(isinstance(each.data, bytes) for each in mail.attachments)
