"""The file, the credentials in it, and the lists that come of it."""

import json
from pathlib import Path

import msgspec
import pytest

from clawmini.config import documents
from clawmini.config.integrations import IntegrationEntry, entries_in
from clawmini.core import guard
from clawmini.core.decision import Decision
from clawmini.core.errors import SettingsError
from clawmini.core.events import Actor, Restrictions
from clawmini.core.streams import INTEGRATIONS
from clawmini.core.tool_lists import Setup, meet
from clawmini.core.tools import Tool
from clawmini.guard.server_settings import secrets_in
from clawmini.sandbox.secrets import Secrets

TOOLS = (Tool("search", read_only=True), Tool("send_email"), Tool("forward_email"), Tool("delete_event"))


def new_log():
    return Decision(INTEGRATIONS, INTEGRATIONS.initial, 0, Actor("system", "test"), 0)


@pytest.mark.parametrize(
    ("entry", "finding"),
    [
        ({"command": "x", "deniedtools": []}, "Did you mean 'deniedTools'?"),
        ({"command": "x", "askTools": ["a", "*b"]}, r"askTools\[1\]: .* only at the end"),
        ({"command": "x", "deniedTools": ["a, b"]}, "each one by itself"),
        ({"command": "x", "deniedTools": "a"}, "Write a list here"),
        ({"delegatedBackend": "cluade"}, "Did you mean 'claude'?"),
        ({"url": "example.com"}, "no web address"),
        ({"url": "https://example.com", "env": {"A": "b"}}, "goes with command"),
        ({}, "exactly one"),
    ],
)
def test_a_mistake_is_named_with_its_place(entry, finding):
    document = documents.parse(Path("integrations.json"), json.dumps({"integrations": {"mail": entry}}))

    with pytest.raises(SettingsError, match=rf"line 1, at integrations\.mail.*{finding}"):
        entries_in(document)


@pytest.mark.parametrize(
    ("entry", "secrets"),
    [
        (
            {"env": {"IMAP_PASSWORD": "correct horse", "USER": "ann@example.com", "DATA": "/srv/mail"}},
            ["correct horse"],
        ),
        ({"env": {"GITHUB_PAT": "ghp_0123456789abcdefghij"}}, ["ghp_0123456789abcdefghij"]),
        ({"env": {"MAIL_TOKEN": True, "DATA": "${HOME}/mail"}}, ["from-the-host"]),
        ({"args": ["-y", "mcp-server-sqlite3-latest", "--api-key", "open sesame"]}, ["open sesame"]),
        ({"args": ["--token=open sesame", "postgres://ann:swordfish@db/x"]}, ["open sesame", "swordfish"]),
        ({"headers": {"Authorization": "Bearer ${MAIL_TOKEN}"}}, ["Bearer from-the-host", "from-the-host"]),
        (
            {"url": "https://example.com/s/0123456789abcdefghij/mcp?key=swordfish"},
            ["0123456789abcdefghij", "swordfish"],
        ),
    ],
)
def test_credentials_are_told_from_other_values(entry, secrets):
    host = {"MAIL_TOKEN": "from-the-host", "HOME": "/home/somebody"}
    found = Secrets(secrets_in([msgspec.convert(entry, IntegrationEntry)], host)).values

    assert found == secrets


def test_a_slip_in_a_hand_written_list_counts_for_the_tool_that_it_nearly_names():
    lists = meet(new_log(), Setup("mail", "a", TOOLS, ("send_email", "forward_emial"), sensitive=("serch",)))

    assert lists.denied == ["send_email", "forward_email"]
    assert lists.is_sensitive("search")


def test_a_starter_list_keeps_to_its_kind_and_is_logged_once():
    log, setup = new_log(), Setup("days", "a", TOOLS, ("gone",), kind="calendar")

    assert [meet(log, setup).starter for _ in range(2)] == [("delete_event",)] * 2
    assert [type(record.event).__name__ for record, _ in log.emitted] == ["ToolsKnown", "StarterListApplied"]


def test_a_swap_between_connectors_whose_tools_are_not_known_adds_the_starter():
    log = new_log()
    before, after = (
        meet(log, Setup("days", backend, None, ("drop",), kind="calendar", is_delegated=True)).denied
        for backend in ("claude", "codex")
    )

    assert (before, after) == (["drop"], ["drop", "delete_event", "update_event"])
    assert log.emitted[-1][0].event.trigger == "backend_swap_stale"


def test_a_denial_beats_a_grant_and_a_skill():
    lists = meet(new_log(), Setup("mail", "a", TOOLS, ("send*",), asked=("*",)))
    call = guard.Call("tool", ("mail__send_email",), reads="mail")

    verdict = guard.decide(call, lists.findings("send_email"), Restrictions(tools=("mail__*",)), {"read:mail"})

    assert (verdict.action, verdict.rule) == ("deny", "deniedTools: send*")
