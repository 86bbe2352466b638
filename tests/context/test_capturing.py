"""/capture-request, with an agent in the real sandbox that posts what a test lays out for it."""

import gzip
import json
import shlex
import stat
import subprocess
import tarfile

import pytest

from clawmini.sandbox import bubblewrap
from clawmini.sandbox.egress import minting
from tests.chats.shared import SERVER_SECRET, Chat
from tests.context.captures import Capture
from tests.proxy.rig import Site

TOKEN = "token-of-a-subscription"
POST = """
import ast, sys, urllib.request as u
for path, body, headers in ast.literal_eval(open("posts").read()):
    try:
        print(u.urlopen(u.Request(sys.argv[1] + path, body, headers)).status)
    except u.HTTPError as refusal:
        print(refusal.status)
"""


def request(said, **more):
    return json.dumps({"model": "small", "system": "Be brief.", "messages": [{"content": said}], **more}).encode()


def real(said="The turn's own words."):
    return request(said, tools=[{"name": "bash"}])


def agent_of(claw, url):
    """With no key, so the proxy would only tunnel."""
    command = f"{bubblewrap.python_inside()[0]} -IS -c {shlex.quote(POST)} {url}"
    return Chat(claw, command, driver="claude", baseUrl=url)


def turn(chat, *posts):
    """The statuses that the agent got, and what the chat was told."""
    (chat.directory / "posts").write_text(repr([(*post, {})[:3] for post in posts]))
    receipt = chat.send("Go.")
    return receipt["reply"].split(), "\n".join(line["content"] for line in receipt["messages"])


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("provider")) as site:
        yield site


@pytest.fixture
def armed(shared, provider):
    chat = agent_of(shared, f"http://127.0.0.1:{provider.server_port}")
    chat.send("/capture-request")
    return chat


def answer(chat, command):
    return chat.reply(command)


def test_a_tunnelled_request_is_saved_with_roles_apart_and_stays_out_of_log_backup_and_git(stopped, tmp_path):
    authority = minting.new_authority()
    (tmp_path / "authority.pem").write_bytes(authority)
    (tmp_path / "site.pem").write_bytes(minting.certify("127.0.0.1", authority))
    stopped.env["SSL_CERT_FILE"] = str(tmp_path / "authority.pem")
    stopped.configure(contextReport={"large": {"inputPrice": 9}, "sm*": {"contextWindow": 100, "inputPrice": 1000}})
    stopped.serve("api,scheduler")
    with Site(tmp_path, tmp_path / "site.pem") as site:
        chat = agent_of(stopped, f"https://127.0.0.1:{site.server_port}")
        chat.send("/capture-request")
        stopped.serve("turns")
        statuses, told = turn(chat, ("/v1/messages", real()))

    capture = Capture(stopped, chat.id)
    assert (statuses, site.seen[0].body, capture.request) == (["200"], real(), real())
    assert capture.instructions == "Be brief.\n"
    assert sum(capture.parts.values()) == len(real())
    assert "13 tokens, 13.0% of the context window of 100." in told
    assert "- Tool declarations: 16 bytes" in told
    assert str(capture.folder / "context-report.html") in told
    assert "$0.0130" in capture.report
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (capture.folder, *capture.folder.iterdir())}
    assert modes == {0o700, 0o600}
    assert "No such file" in stopped.reply(f"cat {shlex.quote(str(capture.folder))}/* 2>&1; true")
    assert "own words" not in json.dumps(stopped.events())
    (stopped.workspace.state / "chat-history").write_text("+!!echo in private\n")
    stopped.run("backup", "--out", tmp_path / "backup")
    with tarfile.open(tmp_path / "backup") as backup:
        assert any("chats" in name for name in backup.getnames())
        assert not any("captures" in name or "chat-history" in name for name in backup.getnames())
    (stopped.folder / ".gitignore").unlink()
    listing = "git init -q && git ls-files --others --exclude-standard .clawmini/captures .clawmini/settings.json"
    assert subprocess.check_output(listing, shell=True, cwd=stopped.root).split() == [b".clawmini/settings.json"]


def test_side_calls_are_passed_over_and_the_real_request_is_saved_once_without_credentials(armed, provider):
    said = f"It has {TOKEN}, {SERVER_SECRET} and key-in-the-query."
    packed, headers = gzip.compress(real(said)), {"Content-Encoding": "gzip", "Authorization": f"Bearer {TOKEN}"}

    statuses, _ = turn(
        armed,
        ("/v1/oauth/token", b'{"grant_type": "refresh_token"}'),
        ("/v1/messages/count_tokens", real("Count this.")),
        ("/v1/messages", request("quota", tools=[{"name": "bash"}], max_tokens=1)),
        ("/v1/messages", request("Write a title. " * 100)),
        ("/v1/responses", None, {"Upgrade": "websocket"}),
        ("/v1/messages?key=key-in-the-query", packed, headers),
        ("/v1/messages", real("A later and longer one. " * 100)),
    )

    assert statuses == ["200", "200", "200", "200", "426", "200", "200"]
    assert (provider.seen[-2].body, provider.seen[-2].headers["Authorization"]) == (packed, f"Bearer {TOKEN}")
    covered = real(f"It has {'*' * len(TOKEN)}, {'*' * len(SERVER_SECRET)} and {'*' * 16}.")
    capture = Capture(armed.claw, armed.id)
    assert capture.request == covered
    assert not any(secret in capture.report for secret in (TOKEN, SERVER_SECRET, "key-in-the-query"))
    assert turn(armed, ("/v1/responses", real(), {"Upgrade": "other"})) == (["200"], "")
    assert Capture(armed.claw, armed.id).request == covered


def test_an_unknown_shape_is_saved_when_the_turn_ends_and_goes_with_its_chat(armed):
    _, told = turn(armed, ("/small", b"{}"), ("/generate", b"<prompt>\xff</prompt>"))

    capture = Capture(armed.claw, armed.id)
    assert "Its shape is unknown" in told
    assert json.loads(capture.request) == {"body": "<prompt>\\xff</prompt>"}
    assert "&lt;prompt&gt;" in capture.report
    assert str(capture.folder) in answer(armed, "/capture-request status")
    armed.claw.api("DELETE", f"/api/chats/{armed.id}")
    assert not capture.folder.exists()


def test_a_capture_can_be_deleted_and_is_erased_with_any_event_of_its_chat(armed):
    folder = armed.claw.workspace.captures / armed.id
    turn(armed, ("/v1/messages", real()))
    assert (answer(armed, "/capture-request delete"), folder.exists()) == ("This chat's capture is deleted.", False)

    armed.send("/capture-request")
    turn(armed, ("/v1/messages", real()))
    assert folder.exists()
    armed.claw.run("audit", "erase", armed.claw.events("MessageReceived", armed.id)[1]["id"], "--yes")
    assert not folder.exists()


def test_the_chat_is_told_why_nothing_was_captured(armed):
    assert "sent no request to its model provider" in turn(armed)[1]
    armed.send("/capture-request")
    statuses, told = turn(armed, ("/v1/messages", b"packed", {"Content-Encoding": "br"}))
    assert (statuses, "cannot be checked for secrets" in told) == (["200"], True)
    armed.send("/capture-request")
    armed.send("/sandbox off")
    assert "Send /sandbox on" in turn(armed)[1]
    assert "Send /sandbox on" in answer(armed, "/capture-request")
    assert "environments enable bubblewrap" in answer(Chat(armed.claw, confined=False), "/capture-request")
    assert not (armed.claw.workspace.captures / armed.id).exists()


def test_off_and_status(armed):
    assert "request to the model will be saved" in answer(armed, "/capture-request status")
    assert "/capture-request delete" in answer(armed, "/capture-request of")
    armed.send("/capture-request off")
    assert answer(armed, "/capture-request status").startswith("No request will be saved.")
    assert turn(armed, ("/v1/messages", real())) == (["200"], "")
