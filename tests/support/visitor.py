"""A browser or a script at a workspace's web listener."""

import contextlib
import http.client
import json
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Visitor:
    """It has no credential until `log_in` or `with_token`."""

    def __init__(self, claw, url=None):
        self.claw = claw
        self.url = url or claw.api("GET", "/api/status")["webUrl"]
        self.headers = {"Origin": self.url}

    def connect(self):
        return http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=30)

    @contextlib.contextmanager
    def open(self, method, path, body=None, **headers):
        """A header of None is left out."""
        given = {**self.headers, **{name.replace("_", "-"): value for name, value in headers.items()}}
        with contextlib.closing(self.connect()) as connection:
            data = body if isinstance(body, str | None) else json.dumps(body)
            connection.request(method, path, data, {name: value for name, value in given.items() if value is not None})
            with connection.getresponse() as response:
                yield response

    def ask(self, method, path, body=None, **headers):
        with self.open(method, path, body, **headers) as response:
            return Answer(response.status, response.headers, response.read().decode())

    def status(self, path="/api/chats", **headers):
        return self.ask("GET", path, **headers).status

    def new_link(self):
        return self.claw.api("POST", "/api/web/links", status=201)["url"]

    def try_link(self, link, fields=None, **headers):
        answer = self.ask("POST", "/login", urlencode({"link": link, **(fields or {})}), **headers)
        if answer.status == 200:
            self.headers["Cookie"] = answer.headers["Set-Cookie"].partition(";")[0]
        return answer

    def log_in(self):
        assert self.try_link(self.new_link()).status == 200
        return self

    def with_token(self, name, read_only=False):
        token = self.claw.api("POST", "/api/tokens", {"name": name, "readOnly": read_only}, 201)["token"]
        self.headers = {"Authorization": f"Bearer {token}"}
        return self
