"""What is decided before any browser starts. tests/browser has the rest."""

import sys

import pytest

from clawmini.core import browsing
from clawmini.core.errors import Refused
from clawmini.sandbox.browser import parts
from tests.chats.shared import Chat
from tests.support.installation import Installation


@pytest.fixture(scope="module")
def claw(tmp_path_factory):
    """Its Chromium is found, and never started."""
    claw = Installation(tmp_path_factory.mktemp("browser-rules") / "mon café").init()
    claw.write("../chromium/icudtl.dat", "")
    claw.env[parts.CHROMIUM_VARIABLE] = str(claw.write("../chromium/chrome", ""))
    yield claw.up()
    claw.close()


def answer_to(chat, command):
    return chat.reply(f"clawmini-lite {command} 2>&1 || true")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("HTTP://example.com/a b?c#d", "HTTP://example.com/a b?c#d"),
        ("example.com/tea", "https://example.com/tea"),
        ("localhost:5173", "http://localhost:5173"),
        ("[::1]:80/", "http://[::1]:80/"),
    ],
)
def test_an_address_may_leave_out_its_scheme(written, meant):
    assert browsing.address(written) == meant


@pytest.mark.parametrize(
    "written",
    [
        *("file:///etc/passwd", " FILE:/etc/passwd", "fi\tle:///x", "view-source:file:///x", "/etc/passwd", "./a.html"),
        *("javascript:alert(1)", "data:text/html,x", "chrome://version", "about:blank", "http://", ""),
    ],
)
def test_only_the_web_is_opened(written):
    with pytest.raises(Refused, match="only http and https"):
        browsing.address(written)


def test_the_switch_is_the_users_and_holds_for_one_session(claw):
    chat = Chat(claw)
    assert "is off" in chat.reply("/playwright")
    chat.reply("clawmini-lite reply /playwright on")
    assert "The user can send /playwright on" in answer_to(chat, "browser open localhost:8000")
    assert "is on" in chat.reply("/playwright on")
    assert "is on" in chat.reply("/playwright ON")
    assert "No browser is open" in answer_to(chat, "browser snapshot")
    assert "is off" in chat.reply("/playwright off")
    assert "/playwright on" in answer_to(chat, "browser snapshot")
    chat.reply("/playwright on")
    assert "may drive a browser" in chat.reply("/grants")
    chat.reply("/grants revoke playwright")
    chat.reply("/playwright on")
    assert "is off" in chat.reply("/new /playwright status")
    assert chat.reply("/playwright of").startswith("/playwright on|off|status")
    assert [it["event"]["on"] for it in claw.events("BrowserSwitched", chat.id)] == [True, False, True, False, True]


def test_a_turn_that_only_reads_cannot_click(claw):
    chat = Chat(claw)
    chat.reply("/playwright on")
    chat.reply("/ask on")
    assert "may only read" in answer_to(chat, "browser click e1")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("rendered-fetch file:///etc/passwd", "only http and https"),
        ("rendered-fetch", "Usage: clawmini-lite rendered-fetch URL"),
        ("rendered-fetch example.com --timeout 46", "from 1 to 45 seconds"),
        ("rendered-fetch example.com --offset x", "--offset needs a whole number"),
        ("browser type e1", "Usage: clawmini-lite browser"),
        ("browser screenshot AGENTS.md", "ends in .png"),
    ],
)
def test_a_mistake_is_named(claw, command, cause):
    assert cause in answer_to(Chat(claw), command)


def test_what_is_missing_gets_the_command_that_installs_it(monkeypatch, tmp_path):
    monkeypatch.setattr(parts, "_shown", None)
    monkeypatch.setattr(parts, "_HEADLESS_SHELLS", ())
    monkeypatch.setattr(parts, "_WHOLE_BROWSERS", ())
    monkeypatch.delenv(parts.CHROMIUM_VARIABLE, raising=False)
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    with monkeypatch.context() as bare:
        bare.setitem(sys.modules, "playwright", None)
        with pytest.raises(Refused, match=r"-m pip install 'playwright.* && .* -m playwright install"):
            parts.find()
    with pytest.raises(Refused, match="needs Chromium"):
        parts.find()
    assert parts.to_show() == []

    downloaded = tmp_path / "chromium_headless_shell-1200" / "chrome-headless-shell-linux64"
    downloaded.mkdir(parents=True)
    (downloaded / "chrome-headless-shell").touch()
    assert parts.find().program == "chrome-headless-shell"
    assert downloaded in [folder.path for folder in parts.to_show()]
    downloaded.rename(tmp_path / "removed")
    assert [folder.name for folder in parts.to_show()] == ["playwright"]  # Or no sandbox would start.

    monkeypatch.setenv(parts.CHROMIUM_VARIABLE, str(tmp_path / "removed" / "chrome-headless-shell"))
    with pytest.raises(Refused, match="not a Chromium in a folder of its own"):
        parts.find()
