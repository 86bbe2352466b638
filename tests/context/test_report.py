import gzip
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawmini.config.schema import ModelFigures
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.core.network import Destination
from clawmini.sandbox.egress.tap import Copy, Tap
from clawmini.sandbox.secrets import Secrets
from clawmini.service.context import anatomy, bodies, report
from tests.context.captures import parts_in

TOOL = {"name": "bash", "description": "Runs it"}
GEMINI = {
    "systemInstruction": {"parts": [{"text": "Rules"}]},
    "tools": [{"functionDeclarations": [TOOL]}],
    "contents": [{"role": "user", "parts": [{"text": "Café"}]}],
}
SAID = {"role": "user", "content": [{"type": "input_text", "text": "Café"}]}
SHAPES = [
    {"system": [{"type": "text", "text": "Rules"}], "tools": [TOOL], "messages": [SAID]},
    {"messages": [{"role": "system", "content": "Rules"}, SAID], "tools": [{"type": "function", "function": TOOL}]},
    {"instructions": "Rules", "tools": [{"type": "namespace", "tools": [TOOL]}], "input": "Café"},
    {"input": [{"type": "additional_tools", "tools": [TOOL]}, {"role": "developer", "content": "Rules"}, SAID]},
    GEMINI,
    {"model": "m", "request": GEMINI},
]
WORDS = st.sampled_from(["messages", "request", "tools", "content", "parts", "role", "system", "text", "é\ud83d", "]"])
VALUES = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=12,
)


def copy_of(body=b"", encoding=b""):
    return Copy(Destination("example.com", 443), "/", "", [(b"Content-Encoding", encoding)], bytearray(body))


def files_of(body, **figures):
    captured = report.Captured("example.com:443/<i>", body, anatomy.dissect(body))
    made = report.files_of(captured, report.figures_for("", {"*": ModelFigures(**figures)}), "main", "main", 0)
    return {name: content.decode() for name, content in made.items()}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_api_is_split_into_the_same_parts(shape):
    instructions, tools, conversation, _ = anatomy.dissect(json.dumps(shape).encode()).parts.values()
    assert [item.text for item in (*instructions, *conversation)] == ["Rules", "Café"]
    assert [item.label for item in tools] == ["bash"]


@settings(max_examples=60)
@given(st.dictionaries(WORDS, VALUES), VALUES, st.sampled_from([None, 1]))
def test_the_parts_of_any_json_add_up_and_none_is_negative(value, messages, indent):
    body = json.dumps({"input": messages, **value}, indent=indent).encode()
    sizes = [item.size for items in anatomy.dissect(body).parts.values() for item in items]
    assert (sum(sizes), min(sizes) > 0) == (len(body), True)


def test_an_image_is_not_counted_as_text():
    image = {"type": "image", "source": {"data": "QUJD" * 100_000}}
    tokens = anatomy.dissect(json.dumps({"messages": [{"content": [image]}]}).encode()).tokens
    assert anatomy.MEDIA_TOKENS < tokens < anatomy.MEDIA_TOKENS + 50


def test_text_stays_text_and_the_page_loads_nothing():
    bad = '</pre><img src=x onerror="alert(1)">{{ 7*7 }}\x1b[2J\u202e\ud83d'
    body = {"model": bad, bad: bad, "system": bad, "tools": [{"name": bad}], "input": [{"role": bad, "content": bad}]}
    made = files_of(json.dumps(body).encode())
    page = made["context-report.html"]
    assert ("<img" in page, "<i>" in page, page.count("<script"), "{{ 7*7 }}" in page) == (False, False, 1, True)
    assert not re.search(r"\x1b|\u202e|href=|url\(|https?:", page + made["last-instructions.txt"])


def test_costs_follow_the_prices():
    body = json.dumps({"system": "one " * 9000, "input": "one " * 1000}).encode()
    page = files_of(body, context_window=40_000, input_price=10, cached_input_price=0, cache_write_price=20)
    page = page["context-report.html"]
    assert re.findall(r"<td>\$(.+?)<", page) == ["0.1000", "10.00", "0.2000", "20.00", "0.0200", "2.00"]
    assert (">25.0%<" in page, 'class="assumed"' in page) == (True, False)
    assert files_of(body)["context-report.html"].count('class="assumed"') == 4


DEEP = b'{"input": %s1%s}' % (b"[" * limits.CAPTURE_DEPTH, b"]" * limits.CAPTURE_DEPTH)


@pytest.mark.parametrize(
    "body", [DEEP, b"", b"[1]", b'{"prompt": "Hi"}', b"[" * 5000, b"\xef\xbb\xbf{}", b"\xff" * 9], ids=len
)
def test_an_unknown_shape_gets_a_plain_report(body):
    made = files_of(body)
    assert "unknown shape" in made["context-report.html"]
    assert json.loads(made["latest-request.json"])


def test_a_crowded_request_has_a_bounded_report(monkeypatch):
    monkeypatch.setattr(limits, "CAPTURE_SHOWN_ITEMS", 3)
    monkeypatch.setattr(limits, "CAPTURE_SHOWN_CHARACTERS", 500)
    body = json.dumps({"messages": ["long " * 200] * 10}).encode()
    page = files_of(body)["context-report.html"]
    assert ("8 more" in page, page.count("The rest is in"), sum(parts_in(page).values())) == (True, 2, len(body))
    monkeypatch.setattr(limits, "CAPTURE_VALUES", 5)
    assert not anatomy.dissect(body).is_known


def test_packed_bodies_are_unpacked_up_to_the_limit(monkeypatch):
    hundred = bytes.fromhex("28b52ffd0000") + (100 << 3 | 0b011).to_bytes(3, "little") + b"a"  # A run of one byte.
    for encoding, packed in ((b"zstd", hundred), (b"gzip", gzip.compress(b"a" * 100))):
        monkeypatch.setattr(limits, "CAPTURE_BYTES", 100)
        assert bodies.unpacked(copy_of(packed, encoding)) == b"a" * 100
        with pytest.raises(Refused, match="damaged"):
            bodies.unpacked(copy_of(packed[:-1], encoding))
        monkeypatch.setattr(limits, "CAPTURE_BYTES", 99)
        with pytest.raises(Refused, match="over"):
            bodies.unpacked(copy_of(packed, encoding))


async def test_copies_share_one_limit_and_a_broken_one_gives_its_room_back(monkeypatch):
    monkeypatch.setattr(limits, "CAPTURE_BYTES", 10)
    tap, (broken, large, small) = Tap([]), (copy_of() for _ in range(3))
    with tap.copying(broken):
        tap.add(broken, b"123456")
        for piece in (b"123", b"456", None):
            tap.add(large, piece)
    for piece in (b"1234567890", None):
        tap.add(small, piece)
    with pytest.raises(Refused, match="/new starts a session"):
        bodies.unpacked(await tap.next())
    assert bodies.unpacked(await tap.next()) == b"1234567890"


def test_secrets_are_covered_however_json_spells_them():
    secret, login = 'pä"ss\\word', json.dumps({"refreshToken": "of-a-login-file"})
    said = [secret, json.dumps(secret), login, "key:\nsk-" + "x" * 30, "a task-" + "y" * 30]
    body = json.dumps(said, ensure_ascii=False).encode()
    covered = bodies.covered(body, copy_of(), Secrets([secret]))
    left = [words.replace("*", "") for words in json.loads(covered)]
    assert (left, len(covered)) == (["", '""', '{"refreshToken": ""}', "key:\n", said[-1]], len(body))
