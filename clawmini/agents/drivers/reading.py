"""What a CLI's output says, in our terms. The agent can write to that output too, so no shape is taken on trust."""

import re
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.content import ToolCall, ToolResult

Line = dict[str, Any]

# It becomes an argument of the CLI, so it must not look like an option or a path.
_SESSION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
_MOST_OPEN_TOOLS = 1000
_STATUS = re.compile(r"(?:^|status\W{0,3}(?:code\W{0,3})?|\"code\\?\": ?|API Error: )([45]\d\d)\b", re.IGNORECASE)
_BY_STATUS: dict[int, e.Failure] = {
    401: "login",
    429: "rate_limit",
    **dict.fromkeys((502, 503, 504, 529), "unreachable"),
}
_BY_WORDS: dict[e.Failure, str] = {
    "rate_limit": r"rate.?limit|usage limit|hit your limit|quota|too many requests|resource.exhausted",
    "login": r"api.?key|unauthori[sz]ed|unauthenticated|authenticat|not logged in|/login|(log|sign) in again"
    r"|invalid_grant|token.{0,40}(expired|revoked|refresh)",
    "unreachable": r"ECONN|ENOTFOUND|ETIMEDOUT|EAI_AGAIN|fetch failed|(unable to|cannot) connect|overloaded"
    r"|connection (error|refused|failed|reset)|error sending request|stream disconnected|timed out",
}


class Session(NamedTuple):
    id: str


class LiveText(NamedTuple):
    text: str


Report = Session | LiveText | ToolCall | ToolResult


class Fault(NamedTuple):
    """`said` is the CLI's own account."""

    kind: e.Failure
    said: str


class UnknownLine(ValueError):
    pass


def fault_of(said: str, status: object = None) -> Fault:
    if not isinstance(status, int):
        status = int(found[1]) if (found := _STATUS.search(said)) else 0
    by_words = (kind for kind, words in _BY_WORDS.items() if re.search(words, said, re.IGNORECASE))
    return Fault(_BY_STATUS.get(status) or next(by_words, "other"), said)


def string(value: object) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError("not text")
    return value or ""


def text_of(content: Any) -> str:
    """Text that is given plainly or as a list of blocks."""
    if isinstance(content, list):
        return "\n".join(string(block.get("text")) for block in content if block.get("type") == "text")
    return string(content)


def usage_of(input_tokens: object, output_tokens: object, cached_tokens: object, cost: object = None) -> e.Usage:
    def count(value: object) -> int:
        return value if isinstance(value, int) and 0 <= value < 2**48 else 0

    dollars = float(cost) if isinstance(cost, int | float) and 0 <= cost < 2**48 else None
    return e.Usage(count(input_tokens), count(output_tokens), count(cached_tokens), dollars)


class Reader(ABC):
    """Reads one run of a CLI. `is_over` says that the CLI has given its result, and `fault` that this is a failure.

    `patience` is for how many seconds a CLI that has met a fault may wait before it tries again.
    `before` is what a CLI that counts over its whole session had counted before this run.
    """

    unknown_session: str
    """What the CLI says on stderr of a session that it cannot resume, as a pattern."""
    missed_message = ""
    """What it says on stderr when it has stopped waiting for its stdin, which a stall of the machine can cause."""

    def __init__(self, before: e.Usage | None = None) -> None:
        self.reports: list[Report] = []
        self.reply = ""
        self.model = ""
        self.usage = e.Usage()
        self.totals: e.Usage | None = None
        self.windows: dict[str, e.Window] = {}
        self.fault: Fault | None = None
        self.is_over = False
        self.has_given_up = False
        self.has_missed_message = False
        self.patience: float | None = None
        self._before = before or e.Usage()
        self._session = ""
        self._tools: dict[str, str] = {}
        self._is_mid_text = False

    @abstractmethod
    def read(self, line: Line) -> None:
        """Take a line of stdout. One of an unknown type or shape raises."""

    def read_complaint(self, line: str) -> None:
        """Take a line of stderr."""
        if not self._session and re.search(self.unknown_session, line):
            self.fault = Fault("unknown_session", line)
        elif not self._session and self.missed_message and self.missed_message in line:
            self.has_missed_message = True

    def _name_session(self, session: object) -> None:
        if not self._session and isinstance(session, str) and _SESSION_ID.fullmatch(session):
            self._session = session
            self.reports.append(Session(session))

    def _say(self, piece: object) -> None:
        """The reply is the last passage: what came before a tool call was only said on the way."""
        if not (text := string(piece)):
            return
        if not self._is_mid_text:
            if not text.strip():
                return
            self.reports += [LiveText("\n\n")] if self.reply else []
            self.reply, self._is_mid_text = "", True
        self.reports.append(LiveText(text))
        if len(self.reply) < limits.AGENT_LINE_BYTES:
            self.reply += text

    def _end_passage(self) -> None:
        self._is_mid_text = False

    def _use_tool(self, call_id: object, name: object, payload: Any) -> None:
        self._end_passage()
        call = ToolCall(string(name)[: limits.NAME_CHARACTERS * 2], payload, string(call_id)[:200])
        if len(self._tools) < _MOST_OPEN_TOOLS:
            self._tools[call.id] = call.name
        self.reports.append(call)

    def _tool_returns(self, call_id: object, output: Any, *, failed: object, exit_code: object = None) -> None:
        key = string(call_id)[:200]
        code = exit_code if type(exit_code) is int and 0 <= exit_code < 256 else None
        self.reports.append(ToolResult(self._tools.pop(key, ""), text_of(output), bool(failed), key, code))

    def _add_usage(self, more: e.Usage) -> None:
        own = self.usage
        self.usage = usage_of(
            own.input_tokens + more.input_tokens,
            own.output_tokens + more.output_tokens,
            own.cached_tokens + more.cached_tokens,
            own.cost if more.cost is None else (own.cost or 0) + more.cost,
        )

    def _add_totals(self, totals: e.Usage) -> None:
        before = self.totals or self._before
        if not (totals.input_tokens or totals.cost):
            return
        if totals.input_tokens < before.input_tokens or (totals.cost or 0) < (before.cost or 0):
            before = e.Usage()  # The CLI has begun to count afresh.
        self.totals = totals
        self._add_usage(
            usage_of(
                totals.input_tokens - before.input_tokens,
                totals.output_tokens - before.output_tokens,
                totals.cached_tokens - before.cached_tokens,
                totals.cost and round(totals.cost - (before.cost or 0), 10),
            )
        )

    def _finish(self, fault: Fault | None = None) -> None:
        self._end_passage()
        self.is_over, self.fault = True, fault

    def _give_up(self, fault: Fault) -> None:
        """For a CLI that would go on retrying: it is ended at once."""
        self._finish(fault)
        self.has_given_up = True
