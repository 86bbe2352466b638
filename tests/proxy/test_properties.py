"""What must hold for any text that an agent sends."""

import contextlib
import ipaddress
import posixpath
import socket
from urllib.parse import unquote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clawmini.config.credentials import Credential
from clawmini.core import network
from clawmini.core.errors import Refused
from clawmini.core.network import Destination, RequestPolicy, RequestRule
from clawmini.sandbox.egress.keys import Mask
from tests.proxy.rig import HOST, PUBLIC


def joined(*pieces, most=8):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


labels = st.text("abc", min_size=1, max_size=3)
names = st.lists(labels, min_size=1, max_size=3).map(".".join)
ports = st.integers(1, 65535)
authorities = st.text(max_size=20) | joined(*"aB.:[]@/*-%1 \n\u3002\u00df\uff11", "::1", "0x7f", "127.0.0.1", ":80")
paths = joined(*"//.;\\%a", "..", "open", "%2e", "%2E", "%2f", "%25", "%61", "%20", "2e", most=10).map("/".__add__)


@settings(max_examples=500)
@given(authorities)
def test_a_destination_is_refused_or_has_one_plain_spelling(written):
    with contextlib.suppress(Refused):
        destination = network.parse_destination(written, 80)
        assert network.parse_destination(str(destination)) == destination
        assert set(destination.host) <= set("abcdefghijklmnopqrstuvwxyz0123456789._-:")
        with contextlib.suppress(OSError):  # What the C library takes for an address, we do too.
            assert socket.inet_ntoa(socket.inet_aton(destination.host)) == destination.host
    with contextlib.suppress(Refused):
        pattern = network.check_pattern(written)
        assert network.check_pattern(pattern) == pattern


@given(names, names, ports, st.none() | ports, st.booleans())
def test_a_pattern_matches_by_whole_labels_and_its_port(base, host, port, listed_port, is_wild):
    pattern = network.check_pattern(f"{'*.' * is_wild}{base.upper()}{f':{listed_port}' if listed_port else ''}")
    for name in (host, base, f"{host}.{base}", f"{host}{base}", f"{base}.{host}"):
        is_under = name.split(".")[1:][-len(base.split(".")) :] == base.split(".")
        for asked in (port, listed_port or 1):
            expected = (is_under if is_wild else name == base) and listed_port in (None, asked)
            assert network.matches(pattern, network.parse_destination(f"{name}.:{asked}")) == expected


@given(st.sampled_from(["0.0.0.0/8", "10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"]), st.data(), ports)
def test_a_local_address_in_any_dress_needs_its_own_listing(block, data, port):
    address, destination = data.draw(st.ip_addresses(network=block)), Destination(HOST, port)
    carried = [ipaddress.ip_address(f"{prefix}{address}") for prefix in ("::ffff:", "64:ff9b::", "::", "64:ff9b:1::")]
    for dress in (address, *carried, ipaddress.IPv6Address(0x2002 << 112 | int(address) << 80)):
        assert not network.may_connect([HOST, f"{HOST}:{port}", f"{address}:{port + 1}"], destination, dress)
    assert network.may_connect([HOST, f"{address}:{port}"], destination, address)


@settings(max_examples=500)
@given(paths)
def test_a_path_that_passes_a_prefix_stays_under_it_however_a_server_reads_it(written):
    path = network.normalise_path(f"/open{written}")
    if path is None:
        return
    assert network.normalise_path(path) == path
    policy = RequestPolicy(f"{HOST}:443", [RequestRule(path_prefixes=["/open"])])
    passes = network.permitting([policy], "GET", path, {}) is not None
    assert passes == (path.split("/")[1] == "open")
    for reading in (path, unquote(path), unquote(unquote(path))) if passes else ():
        without_parameters = "/".join(part.partition(";")[0] for part in reading.replace("\\", "/").split("/"))
        assert posixpath.normpath(without_parameters).split("/")[1] == "open"


@given(st.lists(st.booleans() | st.none(), min_size=4, max_size=4))
def test_within_a_rule_every_predicate_applies(holding):
    choices = [(["post"], ["GET"]), (["/a"], ["/a/b"]), (["/a/bc"], ["/a/"]), ({"X": "2"}, {"X": ["1", "2"]})]
    rule = RequestRule(*(None if holds is None else pair[holds] for holds, pair in zip(holding, choices, strict=True)))
    found = network.permitting([RequestPolicy("", [RequestRule(methods=[]), rule])], "GET", "/a/b", {"x": ["1"]})
    assert found == (None if False in holding else 1)


@given(st.lists(joined("abab", "ab", "a", "x", "\n", "ababab-k", "ababab-key", "ey"), max_size=6))
def test_a_mask_covers_a_secret_however_it_is_cut_and_holds_back_only_its_start(pieces):
    secret, sent, passed = b"ababab-key", b"", b""
    mask = Mask([Credential("KEY", "main", (HOST,), secret.decode())])
    for piece in pieces:
        sent += piece.encode()
        passed += mask.feed(piece.encode())
        assert secret.startswith(sent[len(passed) :])
    assert passed + mask.finish() == sent.replace(secret, b"*" * len(secret))


@pytest.fixture
def restricted(proxy):
    proxy.gate.domains[:] = [f"{HOST}:80"]
    proxy.gate.restrict(f"{HOST}:80", {"methods": ["GET"], "paths": ["/open"]})
    return proxy


_HEADERS = [
    "Content-Length: 3",
    "Transfer-Encoding: chunked",
    "Upgrade: h2c",
    "Connection: host",
    " fold",
    "Host: a",
    "\0",
]
requests = st.builds(
    lambda method, target, version, headers, end, body: end.join([f"{method} {target} {version}", *headers, "", body]),
    st.sampled_from(["GET", "GET", "POST", "HEAD", "CONNECT", ""]),
    st.sampled_from([f"http://{HOST}/open", f"http://{HOST}/closed", f"{HOST}:80", "/open", "/closed"]) | authorities,
    st.sampled_from(["HTTP/1.1", "HTTP/1.1", "HTTP/1.0", "HTTP"]),
    st.lists(st.sampled_from(_HEADERS), max_size=2).map([f"Host: {HOST}"].__add__),
    st.sampled_from(["\r\n", "\r\n", "\n"]),
    st.sampled_from(["", "", "abc", "0\r\n\r\n", "z\r\n"]),
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(requests, min_size=1, max_size=3))
def test_whatever_is_sent_is_answered_and_only_what_the_policy_allows_arrives(restricted, plain, sent):
    client = restricted.client()
    with client.socket:
        client.socket.sendall("".join(sent).encode())
        client.socket.shutdown(socket.SHUT_WR)
        assert client.rest()[:12] in (b"HTTP/1.1 200", b"HTTP/1.1 400", b"HTTP/1.1 403")
    assert {(each.method, each.path) for each in plain.seen} <= {("GET", "/open")}
    assert set(restricted.lookups) <= {HOST}
    assert set(restricted.dialled) <= {(PUBLIC, 80)}
