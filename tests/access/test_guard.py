"""What the web listener lets whom do."""

import contextlib
import http.client
import re
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from clawmini.core import limits
from clawmini.web.listener import application
from tests.chats.shared import WAIT_AT_GATE, Chat
from tests.support.visitor import Visitor

OPEN = {"/login", "/logout", "/healthz", "/static/main/main"}
PUBLIC = "https://claw.example.com"


def every_route():
    for route in application(SimpleNamespace(), "127.0.0.1").router.routes():
        pattern = route.resource.get_info().get("pattern")
        words = dict(re.findall(r"\(\?P<(\w+)>([\w-]+)\|", pattern.pattern)) if pattern else {}
        path = re.sub(r"{(\w+)}", lambda name, words=words: words.get(name[1], "main"), route.resource.canonical)
        if path not in OPEN:
            yield route.method, path


def statuses(visitor, routes, **headers):
    found = {}
    for method, path in routes:
        with visitor.open(method, path, **headers) as response:
            found.setdefault(response.status, []).append(f"{method} {path}")
    return found


def test_no_route_opens_without_a_credential_or_to_an_agents_token(shared):
    routes, stranger, chat = [*every_route(), ("GET", "/no-such-page")], Visitor(shared), Chat(shared)
    chat.queue(f"printenv CLAW_API_TOKEN > token; {WAIT_AT_GATE}")
    chat.until_file()
    token = (chat.directory / "token").read_text().strip()
    assert token
    assert {("POST", "/api/requests/main/approve"), ("GET", "/metrics"), ("GET", "/approvals")} < set(routes)
    assert set(statuses(stranger, routes)) == {401}
    assert set(statuses(stranger, routes, Authorization=f"Bearer {token}")) == {401}
    chat.release()
    chat.settle()

    assert [stranger.status(path) for path in ("/login", "/healthz", "/static/x/app.css")] == [200, 200, 200]
    assert stranger.status("/static/../api/chats") in (401, 404)
    turned = stranger.ask("GET", "/approvals?x=1", Accept="text/html")
    assert (turned.status, turned.headers["Location"]) == (303, "/login?next=%2Fapprovals%3Fx%3D1")


def test_a_read_only_token_reads_and_changes_nothing(shared):
    reader, routes = Visitor(shared).with_token("reader", read_only=True), list(every_route())
    before = shared.api("GET", "/api/status")["events"]
    closed = [(method, path) for method, path in routes if method not in ("GET", "HEAD")]
    closed += [("GET", path) for path in ("/api/audit/key", "/api/integrations", "/api/tokens", "/approvals")]
    assert set(statuses(reader, closed)) == {403}
    read = statuses(reader, [route for route in routes if route[0] == "GET"])
    assert {"GET /api/chats/main", "GET /api/audit/log", "GET /api/requests", "GET /metrics"} < set(read[200])
    assert max(read) < 500
    assert shared.api("GET", "/api/status")["events"] == before


def test_every_change_by_cookie_needs_our_own_origin(shared):
    browser = Visitor(shared).log_in()
    changes = [route for route in every_route() if route[0] not in ("GET", "HEAD")]
    for origin in (None, "http://127.0.0.1:1"):
        assert set(statuses(browser, [*changes, ("POST", "/logout"), ("POST", "/login")], Origin=origin)) == {403}
    for origin in ("null", "https://example.com", browser.url + "0", browser.url.replace("http", "https")):
        assert browser.ask("POST", "/api/chats", {"id": "forged"}, Origin=origin).status == 403
    assert browser.ask("POST", "/api/chats", {"id": "by-cookie"}).status == 201

    from_next_door = {"Origin": None, "Sec_Fetch_Site": "same-site"}
    assert browser.status("/approvals", **from_next_door, Sec_Fetch_Dest="document") == 200
    assert browser.status("/approvals", **from_next_door, Sec_Fetch_Dest="iframe") == 403
    assert browser.status("/api/chats", **from_next_door, Sec_Fetch_Dest="document") == 403


def test_only_our_own_names_are_answered(shared):
    script = Visitor(shared).with_token("names")
    for host in ("example.com", "localhost.example.com:8080", "127.0.0.1.example.com", "a@127.0.0.1", ""):
        assert [script.status(path, Host=host) for path in ("/api/chats", "/login")] == [403, 403]
    assert {script.status(Host=host) for host in ("localhost:9", "[::1]:8080", "LOCALHOST")} == {200}


def test_every_answer_has_the_protective_headers(shared):
    browser = Visitor(shared).log_in()
    for visitor, path in ((Visitor(shared), "/api/chats"), (browser, "/login"), (browser, "/api/chats/main/stream")):
        with visitor.open("GET", path) as response:
            policy = response.headers["Content-Security-Policy"]
            assert re.match("default-src 'none'; script-src 'self';.*frame-ancestors 'none'", policy)
            assert "unsafe" not in policy
            assert response.headers["X-Content-Type-Options"] == "nosniff"
            assert "Access-Control-Allow-Origin" not in response.headers


def test_a_link_logs_in_once_and_no_secret_is_stored(shared):
    link, browser = shared.run("web").stdout.strip(), Visitor(shared)
    assert link.startswith(f"{browser.url}/login#")
    secret = link.partition("#")[2]
    assert "Set-Cookie" not in browser.ask("GET", f"/login?link={secret}").headers
    assert browser.status(Authorization=f"Bearer {secret}") == 401

    entered = browser.try_link(link, {"next": "//example.com"}, User_Agent="Test\x9b Browser")
    assert entered.json["to"] == "/"
    assert re.search("HttpOnly.*SameSite=Lax$", entered.headers["Set-Cookie"])
    assert "Secure" not in entered.headers["Set-Cookie"]
    assert browser.status() == 200
    assert "has been used" in Visitor(shared).try_link(link).json["error"]
    assert re.search(r"Test\S+ Browser", shared.run("web", "sessions").stdout)

    token = shared.run("tokens", "create", "stored").stdout.removesuffix("\n")
    assert Visitor(shared).status(Authorization=f"Bearer {token}") == 200
    secrets = [one.encode() for one in (secret, token, browser.headers["Cookie"].partition("=")[2])]
    stored = b"".join(path.read_bytes() for path in shared.folder.rglob("*") if path.is_file())
    assert b"CredentialIssued" in stored
    assert not [one for one in secrets if one in stored]

    assert "Max-Age=0" in browser.ask("POST", "/logout").headers["Set-Cookie"]
    assert browser.status() == 401


def test_the_log_says_which_door_and_which_credential(shared):
    chat, script, browser = Chat(shared), Visitor(shared).with_token("cron"), Visitor(shared).log_in()
    for visitor in (script, browser):
        assert visitor.ask("POST", f"/api/chats/{chat.id}/messages", {"message": "true", "wait": True}).status == 200
    assert [event["actor"] for event in shared.events("MessageReceived", chat.id)] == [
        {"kind": "user", "door": "token", "id": "cron"},
        {"kind": "user", "door": "web", "id": shared.api("GET", "/api/web/sessions")[-1]["id"]},
    ]


def test_credentials_are_made_only_on_the_socket(shared):
    script, browser = Visitor(shared).with_token("minter"), Visitor(shared).log_in()
    for visitor in (script, browser):
        assert visitor.ask("POST", "/api/tokens", {"name": "child"}).status == 403
        assert visitor.ask("POST", "/api/web/links").status == 403
    assert (script.status("/api/tokens"), script.ask("DELETE", "/api/web/sessions").status) == (403, 403)
    assert "already" in shared.api("POST", "/api/tokens", {"name": "minter"}, 409)["error"]
    assert "letters" in shared.api("POST", "/api/tokens", {"name": "a b"}, 400)["error"]
    assert "readonly" in shared.api("POST", "/api/tokens", {"name": "a", "readonly": True}, 400)["error"]
    assert "tokens list" in shared.api("DELETE", "/api/tokens/child", status=404)["error"]


def test_a_message_attaches_no_file_from_outside_the_staging_folder(shared):
    script, key = Visitor(shared).with_token("attacher"), shared.workspace.state / "identity.json"
    for path in (str(key), f".clawmini/tmp/../../{key.relative_to(shared.root)}"):
        refused = script.ask("POST", "/api/chats/main/messages", {"message": "true", "files": [path]})
        assert "cannot be attached" in refused.json["error"]
    assert script.status("/api/blobs/..%2Fidentity.json") == 404


def test_a_revocation_cuts_only_its_own_streams(shared):
    chat, browser = Chat(shared), Visitor(shared).log_in()
    script, other = Visitor(shared).with_token("cut"), Visitor(shared).with_token("kept")
    unused, path = browser.new_link(), f"/api/chats/{chat.id}/stream"
    with script.open("GET", path) as one, browser.open("GET", path) as two, other.open("GET", path) as kept:
        shared.run("tokens", "revoke", "cut")
        shared.run("web", "revoke", "--all")
        for stream in (one, two):
            with pytest.raises((http.client.IncompleteRead, ConnectionError)):
                stream.read()
        chat.reply("echo still here")
        assert any(b"still here" in line for line in kept)
    assert (script.status(), browser.status(), browser.try_link(unused).status) == (401, 401, 400)
    assert "cut" not in shared.run("tokens", "list").stdout


def test_behind_a_proxy_the_cookie_is_secure(shared):
    browser = Visitor(shared)
    browser.headers = {"Host": "claw.example.com", "Origin": PUBLIC}
    assert "web.publicUrl" in browser.ask("GET", "/login").json["error"]
    shared.configure(web={"publicUrl": "https://Claw.example.com:443/"})
    try:
        link = browser.new_link()
        assert link.startswith(f"{PUBLIC}/login#")
        assert browser.try_link(link, Origin="http://claw.example.com").status == 403
        entered = browser.try_link(link)
        assert re.match("__Host-.*; Secure", entered.headers["Set-Cookie"])
        assert "Strict-Transport-Security" in entered.headers
        assert browser.ask("POST", "/api/chats", {"id": "proxied"}, Host=urlsplit(browser.url).netloc).status == 201
    finally:
        shared.configure(web={})


def test_a_body_over_its_limit_is_refused_unread(shared):
    stranger, script = Visitor(shared), Visitor(shared).with_token("large")
    assert stranger.ask("POST", "/login", Content_Length=str(limits.MIB)).status == 413
    assert script.ask("POST", "/api/chats", Content_Length=str(100 * limits.MIB)).status == 413


def test_silent_connections_make_way_and_lock_nobody_out(shared):
    script = Visitor(shared).with_token("crowded")
    address = urlsplit(script.url)
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(script.open("GET", "/api/chats/main/stream"))
        silent = []
        for number in range(limits.WEB_CONNECTIONS):
            silent.append(stack.enter_context(socket.create_connection((address.hostname, address.port), 30)))
            assert number % 64 or script.status() == 200
        assert script.status() == 200
        with contextlib.suppress(ConnectionResetError):
            assert silent[0].recv(1) == b""
        shared.reply("echo through the crowd")
        assert any(b"through the crowd" in line for line in stream)


def test_metrics_are_in_prometheuss_format(shared):
    shared.ask("promote-file --file f=hello.txt -- {{f}}")
    lines = Visitor(shared).with_token("prometheus", read_only=True).ask("GET", "/metrics").text.splitlines()
    assert all(re.fullmatch(r'# (HELP|TYPE) \w+ .+|clawmini_\w+({\w+="[^"]*"})? \d+', line) for line in lines)
    assert {"clawmini_healthy 1", "clawmini_requests_pending 1", 'clawmini_role_processes{role="web"} 1'} < set(lines)
