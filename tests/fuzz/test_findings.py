"""What fuzzing has found."""

import contextlib
import itertools
import socket
from pathlib import Path

import pytest

from clawmini.config import documents
from clawmini.config.permissions import Permissions, RuleEntry, rule_of
from clawmini.config.schema import ModelFigures
from clawmini.core import limits
from clawmini.core.errors import SettingsError
from clawmini.integrations.mail.mime import Mail
from clawmini.service.context.report import figures_for
from clawmini.service.guard.permissions import check
from tests.requests.bench import running
from tests.support.redis_server import free_port

YAML = Path("settings.yaml")
DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(22))


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    yield from running(tmp_path_factory, "none", prepare=lambda claw: claw.configure(api={"port": free_port()}))


def test_yaml_keys_and_dates_are_the_text_that_they_are():
    document = documents.parse(YAML, "1234: {true: 2025-01-02}\n007: x\n")
    assert document.data == {"1234": {"true": "2025-01-02"}, "007": "x"}
    assert documents.edited(document, ("007",), documents.REMOVE) == "1234: {true: 2025-01-02}\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: 1\nb: !!omap [c: 1]", "line 2: the tag '!!omap' is not read"),
        ("a: !!binary aGk=", "line 1: the tag '!!binary' is not read"),
        ("a: 1\n[b]: 2", "line 2: a key is text"),
        ("a: 1\nb: \x1b[32mgreen", "line 2: YAML forbids a control character"),
        ("a: !!bool perhaps", "a value that is not valid"),
        ("%YAML 1.5\n---\na: 1", "a value that is not valid"),
        (DOUBLING, "aliases add over 1 MiB"),
    ],
    ids=lambda given: given[:20],
)
def test_yaml_that_json_cannot_hold_is_refused(text, said):
    with pytest.raises(SettingsError, match=said):
        documents.parse(YAML, text)


@pytest.mark.parametrize("text", ['{"a": "' + '\\"' * 500_000, "{} " + "/* " * 300_000], ids=["string", "comment"])
def test_a_long_string_or_comment_that_never_ends_is_refused(text):
    """Work that is quadratic would take hours."""
    with pytest.raises(SettingsError, match="line 1, column"):
        documents.parse(Path("settings.json"), text)


@pytest.mark.parametrize(
    ("command", "action"),
    [
        ("/usr/bin/git 'push' origin \"", "deny"),
        ("if; then g\\it \\\n push", "deny"),
        ("git push --dry-run '", "ask"),
        ("git; push '", "ask"),
        ("legit push '", "ask"),
    ],
)
def test_a_denial_holds_where_a_command_does_not_parse(command, action):
    assert check(Permissions((rule_of(RuleEntry("git push", "deny", ["--dry-run"])),)), command).action == action


def test_an_attached_message_that_cannot_be_written_again_gives_its_content():
    data = b"Content-Type: message/rfc822; name=a.eml\n\nContent-Type: multipart/mixed; boundary=b\n\ncaf\xc3\xa9\n"
    [attachment] = Mail(data, len(data)).attachments
    assert "café".encode() in attachment.data


def test_an_id_that_matches_no_route_is_explained(live):
    for command in (("requests", "show", ""), ("jobs", "delete", ""), ("tokens", "revoke", "")):
        assert "is empty" in live.run(*command, code=1).stderr
    assert "each id" in live.api("GET", "/api/requests/%7B/x", status=404)["error"]
    assert "Use GET or HEAD" in live.api("PUT", "/api/status", status=405)["error"]


def test_the_agent_apis_port_takes_only_so_many_connections(live):
    address = ("127.0.0.1", documents.read(live.workspace.settings_file).data["api"]["port"])

    def answer(connection):
        with contextlib.suppress(ConnectionError):
            connection.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
            return connection.recv(12)
        return b""

    with contextlib.ExitStack() as held:
        opened = (held.enter_context(socket.create_connection(address, 60)) for _ in range(300))
        assert list(map(answer, opened)).count(b"HTTP/1.1 401") == limits.AGENT_TCP_CONNECTIONS


def test_the_order_of_patterns_does_not_choose_a_models_figures():
    windows = {"*": 1, "claude-*": 2, "claude-big*": 3, "*-*-*-*-*-*": 4}
    for patterns in itertools.permutations(windows):
        settings = {pattern: ModelFigures(context_window=windows[pattern]) for pattern in patterns}
        found = [figures_for(model, settings).window for model in ("other", "claude-a", "claude-big-1-2-3-4")]
        assert found == [1, 2, 3]
