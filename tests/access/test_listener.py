"""The role `web`, and credentials over time."""

import socket
import sys
from urllib.parse import urlsplit

import pytest

from clawmini.core import access, limits
from clawmini.core import events as e
from clawmini.core.decision import Decision
from clawmini.core.errors import Full
from clawmini.core.roles import ROLES
from clawmini.core.streams import ACCESS
from tests.support.installation import Installation
from tests.support.processes import eventually, kill
from tests.support.redis_server import free_port
from tests.support.visitor import Visitor


def test_a_taken_port_stops_nothing_else_and_is_taken_once_free(stopped):
    del stopped.env["CLAWMINI_WEB_PORT"]
    with socket.create_server(("127.0.0.1", port := free_port())):
        stopped.configure(web={"port": port})
        assert f"127.0.0.1:{port}: another program has that port" in stopped.run("up").stderr
        status = stopped.api("GET", "/api/status")
        assert (status["healthy"], status["webUrl"], stopped.reply("echo hi")) == (True, None, "hi")
        assert "web.port" in stopped.run("web", code=1).stderr
        assert f"{port}: another program" in stopped.run("doctor", code=None).stdout
    assert eventually(lambda: stopped.api("GET", "/api/status")["webUrl"]) == f"http://127.0.0.1:{port}"
    assert Visitor(stopped).status("/healthz") == 200


def test_a_web_app_that_cannot_be_loaded_stops_nothing_else(stopped):
    broken = "import sys; sys.modules['clawmini.web.listener'] = None; import clawmini_cli.__main__"
    stopped.spawn(sys.executable, "-c", broken, "serve")
    stopped.until_up()
    url = eventually(lambda: stopped.api("GET", "/api/status")["webUrl"])
    with pytest.raises(ConnectionError):
        Visitor(stopped, url).status("/healthz")
    assert "could not be loaded (ModuleNotFoundError)" in stopped.run("web", code=1).stderr
    assert stopped.reply("echo hi") == "hi"


def test_apart_it_has_a_standby_and_agents_cannot_reach_it(stopped):
    stopped.serve("daemon")
    assert stopped.api("GET", "/api/status")["webUrl"] is None
    link = stopped.run("web", "-p", "0", "-H", "127.0.0.1").stdout.strip()
    browser = Visitor(stopped)
    assert browser.try_link(link).status == 200

    stopped.reply(f"/sandbox allow {urlsplit(browser.url).netloc}")
    assert "clawmini itself listens there" in stopped.reply(f"curl -s --noproxy '' {browser.url}/healthz")

    [first] = stopped.api("GET", "/api/status")["roles"]["web"]["processes"]
    stopped.serve("web")
    kill(first["pid"])
    browser.url = eventually(lambda: (url := stopped.api("GET", "/api/status")["webUrl"]) != browser.url and url)
    assert browser.status(Origin=None) == 200


def test_links_sessions_and_the_wait_after_failed_logins_run_out(stopped):
    stopped.serve_with_clock(*ROLES, "web")
    browser, guesser, script = Visitor(stopped).log_in(), Visitor(stopped), Visitor(stopped).with_token("lasting")
    old, older = guesser.new_link(), guesser.new_link()
    assert {guesser.try_link("wrong").status for _ in range(limits.LOGIN_FAILURES_A_MINUTE)} == {400}
    assert (guesser.try_link("wrong").status, browser.status()) == (429, 200)
    assert guesser.try_link(old).status == 200, "a stranger could lock the user out"
    assert guesser.try_link("wrong").status == 429
    stopped.advance_clock(61)
    assert guesser.try_link("wrong").status == 400
    stopped.advance_clock(limits.LOGIN_LINK_SECONDS)
    assert (guesser.try_link(older).status, browser.status()) == (400, 200)
    stopped.advance_clock(limits.WEB_SESSION_SECONDS)
    assert (browser.status(), script.status()) == (401, 200)


def test_neither_a_backup_nor_an_edit_of_redis_revives_a_credential(claw, tmp_path):
    script, browser = Visitor(claw).with_token("leaked"), Visitor(claw).log_in()
    claw.run("backup", "-o", tmp_path / "backup.tar.gz")
    claw.api("DELETE", "/api/tokens/leaked")

    copy = Installation(tmp_path / "copy")
    try:
        copy.run("restore", tmp_path / "backup.tar.gz")
        copy.up()
        assert (copy.api("GET", "/api/tokens"), copy.api("GET", "/api/web/sessions")) == ([], [])
        assert Visitor(copy).status(**script.headers) == 401
        names = [visitor.headers["Cookie"].partition("=")[0] for visitor in (browser, Visitor(copy).log_in())]
        assert names[0] != names[1], "two workspaces on one host would log each other out"
    finally:
        copy.close()

    with claw.redis() as redis:
        [(last, fields)] = redis.xrevrange(claw.key("access"), count=1)
        assert b"CredentialRevoked" in b"".join(fields.values())
        redis.xdel(claw.key("access"), last)
    claw.kill_everything()
    claw.up()
    assert Visitor(claw).ask("GET", "/api/chats", **script.headers).json["code"] == "log_damaged"
    claw.run("audit", "accept-loss", "--yes")
    assert Visitor(claw).status(**script.headers) == 401


def test_credentials_are_bounded():
    log = Decision(ACCESS, ACCESS.initial, 0, e.Actor("user", "cli"), 0)
    for number in range(limits.WEB_SESSIONS + 1):
        access.issue_link(log, f"s{number}", f"link{number}")
        access.log_in(log, f"link{number}", f"session{number}", "")
    for number in range(limits.TOKENS):
        access.issue_link(log, f"l{number}", f"unused{number}")
        access.issue_token(log, f"t{number}", f"token{number}", read_only=False)
    with pytest.raises(Full):
        access.issue_token(log, "more", "more", read_only=False)
    assert len(log.state.credentials) == limits.WEB_SESSIONS + limits.TOKENS + limits.LOGIN_LINKS
    assert log.state.valid("session", 0)[0].issued.id == "s1"
