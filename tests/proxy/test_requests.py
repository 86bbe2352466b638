"""Request policies and secrets, over TLS, within a plain tunnel, and as plain requests to the proxy."""

import base64
import gzip
import stat
import subprocess
import sys
import threading

import pytest

from clawmini.config.workspace import Workspace
from clawmini.sandbox.egress import authority
from tests.proxy.rig import HOST, SECRET, WAIT, Site

COVERED = "*" * len(SECRET)


class Way:
    def __init__(self, kind, proxy, site):
        self.kind, self.proxy, self.site = kind, proxy, site
        self.destination = f"{HOST}:{443 if kind == 'tls' else 80}"
        self.base = f"http://{HOST}" if kind == "plain" else ""

    def client(self):
        return self.proxy.client() if self.kind == "plain" else self.proxy.tunnel(self.destination, self.kind == "tls")

    def ask(self, method, path, *headers, **options):
        return self.client().ask(method, self.base + path, *headers, **options)


@pytest.fixture(params=["tls", "tunnel", "plain"])
def way(request, proxy, plain, secure):
    return Way(request.param, proxy, secure if request.param == "tls" else plain)


def test_each_request_on_a_connection_must_match_a_rule_by_its_normalised_path(proxy, way):
    rules = [{"methods": ["GET"], "pathPrefixes": ["/repos"]}, {"paths": ["/note"], "headers": {"X-Team": ["a"]}}]
    proxy.gate.restrict(way.destination, *rules)
    client = way.client()
    for method, path, headers, status in [
        ("GET", "/x/../%72epos//one?token=q", [], 200),
        ("DELETE", "/repos/one", [], 403),
        ("GET", "/repos/%2e%2e/admin?token=q", [], 403),
        ("GET", "/repos/..%2fadmin", [], 403),
        ("GET", "/repository", [], 403),
        ("GET", "/repos", ["X-HTTP-Method-Override: DELETE"], 403),
        ("GET", "/note", ["X-Team: a", "X-Team: b"], 403),
        ("GET", "/note", ["X-Team: a", "X_Team: b"], 403),
        ("GET", "/note", ["X-Team: a", "Connection: x-team"], 403),
        ("POST", "/note", ["x-team: a"], 200),
    ]:
        assert client.ask(method, way.base + path, *headers).status == status, (path, headers)
    assert [each.path for each in way.site.seen] == ["/repos/one?token=q", "/note"]
    assert [each[1:] for each in proxy.decided if each[3]][:3] == [
        (True, "allow[0]", "GET", "/repos/one"),
        (False, "no_matching_rule", "DELETE", "/repos/one"),
        (False, "no_matching_rule", "GET", "/admin"),
    ]
    assert proxy.lookups == [HOST]


def test_a_policy_allows_no_destination_and_another_name_does_not_avoid_it(proxy):
    proxy.gate.restrict("example.com:80", {})
    proxy.gate.restrict("10.0.0.1:80")
    proxy.gate.domains.append("10.0.0.1:80")
    proxy.names[HOST] = ["10.0.0.1"]
    assert proxy.connect("example.com:80").status == proxy.connect(f"{HOST}:80").status == 403
    assert proxy.dialled == []


def test_a_host_that_differs_is_refused(proxy, way):
    proxy.gate.domains.append("*.example.com")
    proxy.gate.restrict(way.destination, {})
    for host in ("other.example.com", f"{HOST}:81", f"{HOST}@other.example.com", ""):
        assert "names another host" in way.ask("GET", "/", host=host).text
    assert way.client().ask("GET", "http://other.example.com/").status == 403
    assert way.site.seen == []
    assert way.ask("GET", "/", host=way.destination.upper()).status == 200


def test_no_upgrade_trailer_body_or_pipeline_carries_a_request_past_a_policy(proxy, way):
    proxy.gate.restrict(way.destination, {"pathPrefixes": ["/open"]})
    hidden = f"GET /closed HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()
    way.site.scripts["/open/unread"] = lambda handler: handler.answer(b"left the body")
    way.site.scripts["/open/switch"] = lambda handler: handler.wfile.write(b"HTTP/1.1 101 Go\r\nUpgrade: x\r\n\r\n")
    client = way.client()
    assert client.ask("GET", f"{way.base}/open/unread", body=hidden).status == 200
    assert way.ask("GET", "/open/switch", "Connection: Upgrade", "Upgrade: x").status == 502
    client = way.client()
    assert client.ask("GET", f"{way.base}/open", "Connection: Upgrade", "Upgrade: websocket").status == 200
    client.send("POST", f"{way.base}/open", "Transfer-Encoding: chunked")
    last = f"GET {way.base}/closed HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n\r\n"
    client.socket.sendall(b"2\r\nhi\r\n0\r\nX-Late: 1\r\n\r\n" + last.encode())
    assert b"HTTP/1.1 403" in client.rest()
    seen = [(each.path, each.body, each.headers["Upgrade"]) for each in way.site.seen]
    assert seen == [("/open", b"", None), ("/open", b"hi", None)]


def test_another_protocol_passes_a_secrets_host_but_not_a_policy(proxy, plain):
    proxy.gate.keep_secret(HOST)
    for expected in (b"Error response", b"HTTP/1.1 400 clawmini"):
        client = proxy.tunnel(f"{HOST}:80", tls=False)
        client.socket.sendall(b"SSH-2.0-test\r\n\r\n")
        assert expected in client.rest()
        proxy.gate.restrict(f"{HOST}:80", {})


def test_a_secret_goes_only_where_its_placeholder_stands_in_its_headers_for_its_host(proxy, secure):
    key, foreign = proxy.gate.keep_secret(HOST), proxy.gate.keep_secret("example.com", value="another-secret")
    custom = proxy.gate.keep_secret(f"{HOST}:443", value="custom-secret", headers=("x-token",))
    client = proxy.tunnel()
    headers = [f"Authorization: Bearer {key}", f"X-Api-Key: {foreign} {custom}", f"X-Token: {custom} {key}"]
    answer = client.ask("POST", f"/{key}?{key}", *headers, "Accept-Encoding: gzip", body=key.encode())
    client.ask("GET", "/", "Authorization: mine")
    first, second = secure.seen
    names = ("Authorization", "X-Api-Key", "X-Token", "Accept-Encoding")
    sent = [f"Bearer {SECRET}", f"{foreign} {custom}", f"custom-secret {key}", "identity"]
    assert [first.headers[name] for name in names] == sent
    assert (first.path, first.body, second.headers["Authorization"]) == (f"/{key}?{key}", key.encode(), "mine")
    assert answer.headers["X-Echo"] == f"Bearer {COVERED}"
    assert COVERED in answer.text
    assert "secret" not in answer.text
    assert first.port == second.port


def test_a_secret_within_basic_auth_is_put_in_and_does_not_come_back(proxy, secure):
    key = proxy.gate.keep_secret(HOST)
    for user in ("a", "ab", "abc"):
        given, real = (base64.b64encode(f"{user}:{password}".encode()).decode() for password in (key, SECRET))
        answer = proxy.tunnel().ask("GET", "/", f"Authorization: Basic {given}")
        assert secure.seen[-1].headers["Authorization"] == f"Basic {real}"
        assert real[8:20] not in answer.text + answer.headers["X-Echo"]


def test_without_tls_a_secret_goes_only_to_a_listed_local_address(proxy, plain, secure):
    proxy.gate.domains.append("localhost:80")
    header = f"Authorization: {proxy.gate.keep_secret(HOST, 'localhost:80')}"
    for host in (HOST, "localhost"):
        proxy.client().ask("GET", f"http://{host}/", header, host=host)
        proxy.tunnel(f"{host}:80", tls=False).ask("GET", "/", header, host=host)
    proxy.client().ask("GET", f"https://{HOST}/", header)
    seen = [each.headers["Authorization"] == SECRET for each in (*plain.seen, *secure.seen)]
    assert seen == [False, False, True, True, True]


@pytest.mark.parametrize(("certificate", "cause"), [("unknown", "issuer"), ("other", "mismatch")])
def test_a_server_that_cannot_be_verified_is_sent_nothing(proxy, certificates, certificate, cause):
    key = proxy.gate.keep_secret(HOST)
    with Site(None, certificates / f"{certificate}.pem") as impostor:
        proxy.routes[443] = impostor.server_port
        client = proxy.tunnel()
        for _ in range(2):
            answer = client.ask("GET", "/", f"Authorization: {key}")
            assert (answer.status, "cannot be verified" in answer.text, cause in answer.text) == (502, True, True)
        assert impostor.seen == []


def test_no_failure_gives_a_secret_away(proxy, secure):
    key, broken = proxy.gate.keep_secret(HOST), proxy.gate.keep_secret(HOST, value=f"{SECRET}\nmore")
    secure.scripts["/zip"] = lambda handler: handler.answer(
        gzip.compress(SECRET.encode()), ("Content-Encoding", "gzip")
    )
    secure.scripts["/bad"] = lambda handler: handler.wfile.write(f"{SECRET}\r\n\r\n".encode())
    for path, placeholder in (("/zip", key), ("/bad", key), ("/", broken)):
        answer = proxy.tunnel().ask("GET", path, f"Authorization: {placeholder}")
        assert (answer.status, SECRET in answer.text) == (502, False)


def test_bodies_stream_both_ways_and_a_secret_in_two_pieces_is_still_covered(proxy, way):
    proxy.gate.keep_secret(HOST)

    def converse(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        for piece in ("data: one\n\n", f"data: {SECRET[:9]}", f"{SECRET[9:]} {SECRET[:3]}"):
            handler.rfile.read(1)
            handler.wfile.write(piece.encode())
        handler.close_connection = True

    way.site.scripts["/talk"] = converse
    client = way.client()
    client.send("POST", f"{way.base}/talk", "Content-Length: 3", "Expect: 100-continue")
    assert client.until(b"\r\n\r\n").startswith(b"HTTP/1.1 100")
    answer = client.begin()
    for expected in ("data: one\n\n", "data: ", f"{COVERED} {SECRET[:3]}"):
        client.socket.sendall(b"x")
        assert answer.read(len(expected)) == expected.encode()
    assert answer.read() == b""


def test_a_reply_that_breaks_off_does_not_look_whole_and_a_closed_server_is_dialled_again(proxy, way):
    proxy.gate.keep_secret(HOST)
    closed = threading.Event()

    def hang_up(handler, answer):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n" + answer)
        handler.connection.shutdown(2)
        closed.set()

    way.site.scripts |= {"/whole": lambda it: hang_up(it, b"0\r\n\r\n"), "/part": lambda it: hang_up(it, b"")}
    client = way.client()
    assert client.ask("GET", f"{way.base}/whole").text == "hi"
    assert closed.wait(WAIT)
    client.send("GET", f"{way.base}/part")
    assert client.rest().endswith(b"2\r\nhi\r\n")
    assert proxy.lookups == [HOST]


def test_a_websocket_gets_its_secret_and_cannot_hand_it_back(proxy, secure):
    key = proxy.gate.keep_secret(HOST)

    def switch(handler):
        handler.wfile.write(f"HTTP/1.1 101 Go\r\nUpgrade: {handler.headers['Upgrade']}\r\n\r\n".encode())
        handler.wfile.write(handler.rfile.read(4) + handler.headers["Authorization"].encode() + b"\n")

    secure.scripts["/socket"] = switch
    client = proxy.tunnel()
    client.send("GET", "/socket", "Connection: Upgrade", "Upgrade: websocket", f"Authorization: {key}")
    assert b"Upgrade: websocket" in client.until(b"\r\n\r\n")
    client.socket.sendall(b"ping")
    assert client.until(b"\n") == f"ping{COVERED}\n".encode()


def test_the_authority_is_made_when_needed_kept_private_and_its_certificates_bounded(proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(authority, "KEPT_CERTIFICATES", 2)
    proxy.workspace = Workspace(tmp_path)
    proxy.workspace.folder.mkdir()
    proxy.tunnel()
    proxy.stop()
    assert not proxy.workspace.state.exists()
    proxy.gate.domains += ["*.example.com", "10.0.0.1:443"]
    proxy.gate.keep_secret("*.example.com", "10.0.0.1:443")
    for host in (HOST, f"{'long' * 15}.example.com", "10.0.0.1"):
        proxy.tunnel(f"{host}:443")
    folder = proxy.workspace.state / "certificates"
    files = {path: path.read_bytes() for path in folder.iterdir()}
    assert sorted(stat.S_IMODE(path.stat().st_mode) for path in (folder, *files)) == [0o600, 0o600, 0o600, 0o700]
    proxy.tunnel("10.0.0.1:443")
    assert files == {path: path.read_bytes() for path in folder.iterdir()}
    assert not any(b"PRIVATE" in path.read_bytes() for path in proxy.egress.support.glob("*.pem"))


def test_a_damaged_authority_is_explained(proxy, tmp_path):
    proxy.workspace = Workspace(tmp_path)
    (proxy.workspace.state / "certificates").mkdir(parents=True)
    (proxy.workspace.state / "certificates/authority.pem").write_text("cut short")
    proxy.gate.keep_secret(HOST)
    answer = proxy.connect(f"{HOST}:443")
    assert (answer.status, "certificates to start afresh" in answer.text) == (503, True)


def test_the_server_loads_no_cryptography_and_no_parser_before_a_connection():
    script = (
        "import sys, clawmini.sandbox.egress.proxy; print('h11' in sys.modules)\n"
        "import clawmini.sandbox.egress.conversation; print('cryptography' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False"]
