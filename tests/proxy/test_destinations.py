"""Where the proxy connects, and what it says when it does not."""

import base64
import contextlib
import os
import threading

import pytest

from clawmini.core import limits
from clawmini.core.errors import Unavailable
from clawmini.core.network import Destination
from clawmini.sandbox.egress import admission
from clawmini.sandbox.egress.gate import Front
from tests.proxy.rig import HOST, PUBLIC, WAIT
from tests.support.processes import eventually

URL = f"http://{HOST}"


def test_a_tunnel_is_not_opened_up_and_goes_to_the_address_that_was_checked(proxy, certificates):
    proxy.names[HOST] = ["10.0.0.1", "2606:2800:21f::1", PUBLIC]
    client = proxy.tunnel(trusting=certificates / "public.pem")
    assert client.ask("GET", "/a?b").status == 200
    assert proxy.lookups == [HOST]
    assert proxy.dialled == [("2606:2800:21f::1", 443), (PUBLIC, 443)]
    assert proxy.decided == [(f"{HOST}:443", True, HOST, "", "")]


def test_a_blocked_name_is_never_looked_up_and_the_agent_is_told_twice_over(proxy):
    for answer in (proxy.connect("example.com:443"), proxy.client().ask("GET", "http://example.com/?q")):
        assert answer.status == 403
        assert "is not among the sandbox's allowed domains. The user is being asked." in answer.text
        assert answer.reason == answer.text.strip()
    assert proxy.lookups == proxy.dialled == []
    assert proxy.decided == [(f"example.com:{port}", False, "not_listed", "", "") for port in (443, 80)]


def test_each_plain_request_is_judged_by_the_rules_of_that_moment(proxy, plain):
    client = proxy.client()
    assert client.ask("GET", f"{URL}/one/../x?y", "Proxy-Connection: keep-alive").status == 200
    assert client.ask("HEAD", "http://example.com", host="example.com").status == 403
    assert client.ask("POST", URL, body=b"two").status == 200
    proxy.gate.domains[:] = ["example.com"]
    assert client.ask("GET", URL).status == 403
    assert client.ask("GET", "http://example.com?z", host="example.com").status == 200
    assert [(each.path, each.body) for each in plain.seen] == [("/one/../x?y", b""), ("/", b"two"), ("/?z", b"")]
    assert plain.seen[0].port == plain.seen[1].port
    assert "Proxy-Connection" not in plain.seen[0].headers


def test_a_local_address_is_reached_only_if_that_address_and_port_are_listed(proxy):
    local = ["127.0.0.1", "0.0.0.0", "10.1.2.3", "169.254.1.1", "100.64.0.1", "::1", "fd00::1", "::ffff:10.1.2.3"]
    proxy.gate.domains.append("10.1.2.3:81")
    for address in local:
        proxy.names[HOST] = [address]
        assert "local or private address" in proxy.connect(f"{HOST}:80").text
    assert proxy.dialled == []
    proxy.gate.domains += ["10.1.2.3:80", "localhost:80"]
    assert [proxy.connect(f"{host}:80").status for host in (HOST, "localhost", "127.0.0.1")] == [200, 200, 403]
    assert proxy.dialled == [("10.1.2.3", 80), ("127.0.0.1", 80)]


@pytest.mark.parametrize("listening", ["", "127.0.0.1", "0.0.0.0", "localhost"])
def test_our_own_listeners_are_never_reached(proxy, listening, monkeypatch):
    is_this_machine = admission._is_this_machine
    monkeypatch.setattr(admission, "_is_this_machine", lambda it: str(it) == "10.9.9.9" or is_this_machine(it))
    hosts = ["127.0.0.1", "127.0.0.2", "0.0.0.0", "localhost", "[::1]", "[::]", "[::ffff:127.0.0.1]", "10.9.9.9"]
    proxy.gate.own_listeners.append(Destination(listening, 80))
    for host in hosts:
        assert "clawmini itself listens there" in proxy.connect(f"{host}:80").text
    proxy.gate.domains += [f"{host}:80" for host in hosts]
    for host in hosts:
        proxy.names[HOST] = [host.strip("[]").replace("localhost", "::1")]
        assert proxy.connect(f"{host}:80").status == proxy.connect(f"{HOST}:80").status == 403
    assert {verdict.rule for verdict in proxy.gate.verdicts} == {"own_listener"}
    assert proxy.dialled == []
    proxy.names[HOST] = [PUBLIC]
    assert proxy.connect(f"{HOST}:80").status == 200


def test_a_listener_of_ours_on_another_machine_is_known_by_name_and_by_address(proxy):
    proxy.gate.own_listeners.append(Destination("redis.example.com", 80))
    proxy.gate.domains += ["redis.example.com", "10.0.0.7:80"]
    proxy.names["redis.example.com"] = ["10.0.0.7"]
    assert proxy.connect("redis.example.com:80").status == proxy.connect("10.0.0.7:80").status == 403
    assert proxy.dialled == []


def test_the_public_address_is_refused_and_other_sites_that_share_it_are_not(proxy):
    proxy.gate.own_listeners.append(Front("claw.example.com", 80))
    proxy.gate.domains += ["*.example.com", PUBLIC, "10.0.0.7:80"]
    assert proxy.connect("claw.example.com:80").status == proxy.connect(f"{PUBLIC}:80").status == 403
    assert proxy.connect(f"{HOST}:80").status == 200
    proxy.names["claw.example.com"] = proxy.names["alias.example.com"] = ["10.0.0.7"]
    assert proxy.connect("alias.example.com:80").status == 403
    proxy.names["claw.example.com"] = []
    assert proxy.connect("10.0.0.7:80").status == 200


def test_a_malformed_request_gets_a_400_and_goes_nowhere(proxy):
    host = f"Host: {HOST}\r\n"
    for request in [
        "\x16\x03\x01nonsense\r\n\r\n",
        f"GET / HTTP/1.1\r\n{host}\r\n",
        f"GET ftp://{HOST}/ HTTP/1.1\r\n{host}\r\n",
        f"GET http://example.com@{HOST}/ HTTP/1.1\r\n{host}\r\n",
        f"GET {URL}/ HTTP/2.0\r\n{host}\r\n",
        f"GET {URL}/ HTTP/1.1\r\n{host}{host}\r\n",
        f"{'G' * 100} {URL}/ HTTP/1.1\r\n{host}\r\n",
        f"GET {URL}/ HTTP/1.1\r\n{host}Long: {'x' * limits.PROXY_HEADER_BYTES}\r\n\r\n",
        f"POST {URL}/ HTTP/1.1\r\n{host}Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        f"POST {URL}/ HTTP/1.1\r\n{host}Transfer-Encoding: gzip\r\n\r\n",
        f"CONNECT {HOST}:80 HTTP/1.1\r\n{host}Content-Length: 1\r\n\r\nx",
        *(f"CONNECT {target} HTTP/1.1\r\n{host}\r\n" for target in (HOST, f"{HOST}:0", f"{HOST}:65536", "0x7f.1:80")),
    ]:
        client = proxy.client()
        client.socket.sendall(request.encode())
        assert client.rest().startswith(b"HTTP/1.1 400 clawmini: "), request[:100]
    assert proxy.lookups == proxy.dialled == []


def test_a_server_that_cannot_be_reached_gets_a_502_with_the_cause(proxy, plain):
    plain.scripts["/rude"] = lambda handler: handler.wfile.write(b"go away\r\n\r\n")
    answers = [proxy.connect(f"{HOST}:81"), proxy.client().ask("GET", f"{URL}/rude")]
    proxy.names[HOST] = []
    answers.append(proxy.connect(f"{HOST}:80"))
    for answer, cause in zip(answers, ["Connection refused", "did not answer in HTTP", "not known"], strict=True):
        assert (answer.status, cause in answer.text) == (502, True)


def test_nothing_is_connected_while_the_gate_cannot_record(proxy):
    proxy.gate.refusal = Unavailable("The log cannot be written.")
    for answer in (proxy.connect(f"{HOST}:80"), proxy.client().ask("GET", URL)):
        assert (answer.status, "The log cannot be written." in answer.text) == (503, True)
    assert proxy.dialled == []


def test_connections_are_bounded_and_all_end_with_the_block(proxy, monkeypatch):
    monkeypatch.setattr(limits, "PROXY_CONNECTIONS", 3)
    tunnels = [proxy.tunnel(f"{HOST}:80", tls=False) for _ in range(3)]
    assert proxy.client().answer().status == 503
    tunnels.pop().socket.close()

    def has_room():
        with contextlib.suppress(BrokenPipeError):
            return proxy.connect(f"{HOST}:80").status == 200

    eventually(has_room)
    proxy.stop()
    assert [client.rest() for client in tunnels] == [b"", b""]
    assert list(proxy.folder.iterdir()) == []


@pytest.mark.parametrize("can_splice", [True, False])
def test_a_tunnel_carries_much_both_ways_with_early_bytes_and_a_half_close(proxy, plain, can_splice, monkeypatch):
    if not can_splice:
        monkeypatch.delattr(os, "splice")
    data, client = os.urandom(5_000_000), proxy.client()
    plain.scripts["/back"] = lambda handler: handler.wfile.write(handler.rfile.read())
    client.socket.sendall(f"CONNECT {HOST}:80 HTTP/1.0\r\n\r\nGET /back HTTP/1.0\r\n\r\n".encode() + data)
    client.socket.shutdown(1)
    assert client.rest().partition(b"\r\n\r\n")[2] == data


def test_downloads_that_are_given_up_or_cut_off_leave_no_descriptor_behind(proxy, plain):
    def flood(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            handler.wfile.write(bytes(1 << 20))

    def descriptors():
        return len(os.listdir("/dev/fd"))

    plain.scripts["/flood"] = flood
    proxy.start().stop()  # The first event loop opens some for good.
    before, clients = descriptors(), []
    for _ in range(4):
        clients += [proxy.tunnel(f"{HOST}:80", tls=False), proxy.client()]
        for client, target in zip(clients[-2:], ("/flood", f"{URL}/flood"), strict=True):
            client.send("GET", target)
            with client.begin() as answer:
                assert len(answer.read(2_000_000)) == 2_000_000
    for client in clients[:4]:
        client.socket.close()
    proxy.close()
    eventually(lambda: descriptors() <= before)


def test_a_server_learns_that_its_client_has_gone(proxy, plain):
    asked, ended = threading.Event(), threading.Event()
    plain.scripts["/slow"] = lambda handler: (asked.set(), handler.rfile.read(), ended.set())
    client = proxy.client()
    client.send("GET", f"{URL}/slow")
    assert asked.wait(WAIT)
    client.socket.close()
    assert ended.wait(WAIT)


def test_on_tcp_it_serves_only_who_has_the_turns_password_and_never_itself(proxy, plain):
    egress = proxy.start(tcp=True).egress
    login, _, place = egress.variables("/x")["HTTPS_PROXY"].removeprefix("http://").partition("@")
    header = f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}"
    assert place == f"127.0.0.1:{egress.port}"
    assert proxy.client().ask("GET", URL).status == proxy.client().ask("GET", URL, header + "x").status == 407
    assert proxy.client().ask("GET", URL, header).status == 200
    assert ["Proxy-Authorization" in each.headers for each in plain.seen] == [False]
    assert "itself listens" in proxy.client().ask("CONNECT", place, header).text
