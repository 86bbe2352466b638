"""The generated files and the list of the public surface, against the code."""

import pytest

from clawmini_cli import lite
from clawmini_cli.commands.chats import chats
from tests.reference import commands, generated, outputs, surface

REGENERATE = "Run `scripts/reference`."


def test_the_generated_files_are_fresh():
    assert [path.name for path, text in generated.files().items() if path.read_text() != text] == [], REGENERATE


def test_all_that_was_public_still_is_and_all_that_is_public_is_listed(shared):
    now = surface.of_the_code() | outputs.surface(shared)

    assert surface.lacking(surface.listed(), now) == [], "These are public. Put them back: see docs/compatibility.md."
    assert surface.lacking(now, surface.listed()) == [], REGENERATE


def test_a_removal_is_noticed_and_stays_in_the_list(monkeypatch):
    listed = {name: members for name, members in surface.listed().items() if name.startswith("command ")}
    monkeypatch.delitem(chats.commands, "set-default")
    monkeypatch.setattr(chats.commands["list"], "params", [])
    monkeypatch.delitem(lite._BROWSER_WORDS, "press")
    now = commands.surface()

    assert surface.lacking(listed, now) == [
        "command clawmini chats list: --json",
        "command clawmini chats set-default",
        "command clawmini-lite browser press",
    ]
    assert "command clawmini chats set-default:\n" in surface.extended(listed, now)


def test_a_flag_needs_a_description(monkeypatch):
    monkeypatch.setattr(chats.commands["list"].params[0], "help", None)

    with pytest.raises(LookupError, match="clawmini chats list"):
        commands.page()
