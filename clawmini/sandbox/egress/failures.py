"""Answers that the proxy gives by itself."""

import os
import re
import ssl

_REASON_CHARACTERS = 600


class Failure(Exception):
    """The request goes no further. The message is for the agent to read."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"clawmini: {message}".strip())
        self.status = status

    @property
    def reason(self) -> bytes:
        """The message once more, since clients show only the first line of the answer to a CONNECT."""
        return re.sub(r"[^\x21-\x7e]+", " ", str(self))[:_REASON_CHARACTERS].strip().encode()

    @property
    def body(self) -> bytes:
        return f"{self}\n".encode(errors="replace")

    @property
    def headers(self) -> list[tuple[str, str]]:
        asking = [("Proxy-Authenticate", 'Basic realm="clawmini"')] if self.status == 407 else []
        return [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(self.body))), *asking]

    def as_last_answer(self) -> bytes:
        headers = "".join(f"{name}: {value}\r\n" for name, value in (*self.headers, ("Connection", "close")))
        return b"HTTP/1.1 %d %s\r\n%s\r\n%s" % (self.status, self.reason, headers.encode(), self.body)


def cause_of(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return str(getattr(error, "verify_message", None) or getattr(error, "reason", None) or "TLS failed")
    if error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return error.strerror or str(error) or "no answer in time"
