import http.server
import shlex
import threading

import pytest

from clawmini.sandbox import bubblewrap

FETCH = """
import sys, urllib.request as u
url, method, quiet, *headers = sys.argv[1:]
try:
    answer = u.urlopen(u.Request(url, method=method, headers=dict(header.split(": ") for header in headers)))
except u.HTTPError as refusal:
    answer = refusal
print("" if quiet else answer.read().decode().strip(), answer.status)
"""


class Site(http.server.ThreadingHTTPServer):
    """A server on loopback that keeps its own record of what reached it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen = []
        self.place = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def fetch(self, path="/", **options):
        return fetch(f"http://{self.place}{path}", **options)


def fetch(url, method="GET", headers=(), quiet=False):
    """A shell command that prints the body and then the status. It is Python, since a system may have no curl."""
    words = [f'"{word}"' for word in (url, method, "quiet" if quiet else "", *headers)]
    return f"{bubblewrap.python_inside()[0]} -IS -c {shlex.quote(FETCH)} {' '.join(words)}"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.headers))
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")

    def do_DELETE(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def sites():
    found = [Site() for _ in range(3)]
    yield found
    for site in found:
        site.shutdown()
        site.server_close()


@pytest.fixture
def site(sites):
    return sites[0]
