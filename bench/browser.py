"""What a logged-in browser asks of the web listener, without a browser's own cost."""

import gzip
import http.client
from urllib.parse import urlencode, urlsplit

from bench.rig import Rig


class Browser:
    """`transferred` counts the bytes of the answers as they travel, with their headers."""

    def __init__(self, rig: Rig) -> None:
        link = urlsplit(rig.connect().call("POST", "/api/web/links")["url"])
        self._address = link.netloc
        self._headers = {"Origin": f"http://{link.netloc}", "Accept-Encoding": "gzip", "Accept": "text/html"}
        self._connection = self.connect()
        self._connection.request("POST", "/login", urlencode({"link": link.fragment}), self._headers)
        with self._connection.getresponse() as response:
            self._headers["Cookie"] = response.headers["Set-Cookie"].partition(";")[0]
            self.transferred = len(response.headers.as_bytes()) + len(response.read())

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self._address)

    def open(self, path: str, connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
        connection.request("GET", path, headers=self._headers)
        response = connection.getresponse()
        assert response.status == 200, (path, response.status)
        return response

    def get(self, path: str, connection: http.client.HTTPConnection | None = None) -> str:
        with self.open(path, connection or self._connection) as response:
            data = response.read()
        self.transferred += len(response.headers.as_bytes()) + len(data)
        return (gzip.decompress(data) if response.headers["Content-Encoding"] == "gzip" else data).decode()
