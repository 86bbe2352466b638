"""An MCP server as an integration: started on first use, ended when idle, and started again with back-off."""

import asyncio
import importlib
import json
import math
import re
import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import structlog

from clawmini.core import limits, text
from clawmini.core.errors import Refused
from clawmini.core.integration import Answer, Integration, Interrupted, before_effect
from clawmini.core.tools import TOOL_NAME, Tool
from clawmini.sandbox.secrets import Secrets

if TYPE_CHECKING:
    from mcp import Client, types

Outcome = TypeVar("Outcome")
Connect = Callable[[Callable[[str], None]], Any]  # From a way to say that it broke, to a transport of mcp_wire.py.

_FIRST_WAIT_SECONDS = 0.25
_PATIENCE_SECONDS = 1  # A caller sits out a wait that is no longer than this.

logger = structlog.get_logger()


class _Broken(Exception):
    pass


class _Link:
    """One connection. Once `ended` has said why, it is never used again."""

    def __init__(self) -> None:
        self.client: asyncio.Future[Client] = asyncio.Future()
        self.ended: asyncio.Future[str] = asyncio.Future()
        self.task: asyncio.Task[None] | None = None
        self.is_stale = False
        self.users = 0


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return text.shorten(" ".join(str(error).split()) or type(error).__name__, 300).rstrip(".")


def _tool(found: "types.Tool") -> Tool:
    marks = found.annotations
    reads, destroys = bool(marks and marks.read_only_hint), bool(marks and marks.destructive_hint)
    return Tool(found.name, found.description or "", found.input_schema, reads and not destroys, destroys)


class McpServer(Integration):
    def __init__(
        self,
        key: str,
        connect: Connect,
        secrets: Secrets,
        call_seconds: float = limits.TOOL_SECONDS,
        idle_seconds: float = limits.MCP_IDLE_SECONDS,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._key = key
        self._connect = connect
        self._secrets = secrets
        self._call_seconds = call_seconds
        self._idle_seconds = idle_seconds
        self._clock = clock
        self._link: _Link | None = None
        self._tools: tuple[Tool, ...] | None = None
        self._idle: asyncio.TimerHandle | None = None
        self._failures = 0
        self._last_failure = ""
        self._not_before = 0.0
        self._is_closed = False

    async def tools(self, *, for_listing: bool = False) -> tuple[Tool, ...]:
        was_up = bool(self._link and self._link.client.done() and not self._link.ended.done())
        if for_listing and not was_up and self._tools is not None and not self._failures:
            return self._tools  # Each turn of an agent's CLI lists them, which is no reason to start the server.
        try:
            link = await self._open()
            if link.is_stale or (for_listing and was_up and not link.users):
                await self._ask(link, self._list(link, link.client.result()), limits.MCP_START_SECONDS)
        except _Broken as broken:
            raise Refused(self._about(str(broken))) from None
        return self._tools or ()

    async def call(self, tool: str, arguments: dict[str, Any]) -> Answer:
        try:
            link = await self._open()
        except _Broken as broken:
            raise Refused(self._about(str(broken))) from None
        await before_effect()
        try:
            answer = await self._ask(link, self._call(link.client.result(), tool, arguments), self._call_seconds)
        except _Broken as broken:
            raise Interrupted(self._about(str(broken))) from None
        self._failures = 0
        return answer

    async def close(self) -> None:
        self._is_closed = True
        if link := self._link:
            self._end(link, "was shut down", is_failure=False)
            await asyncio.wait([link.task or link.ended])

    def _about(self, happening: str) -> str:
        return self._secrets.redact(f"The server of {self._key} {happening}.")

    async def _open(self) -> _Link:
        if self._link is None or self._link.ended.done():
            if self._is_closed:
                raise _Broken("was shut down")
            wait = self._not_before - self._clock()
            if wait > _PATIENCE_SECONDS:
                raise _Broken(f"{self._last_failure}. It can be tried again in {text.duration(math.ceil(wait))}")
            self._link, previous = _Link(), self._link
            self._link.task = asyncio.create_task(self._keep(self._link, previous, wait))
        link = self._link
        if not link.client.done():
            either: list[asyncio.Future[Any]] = [link.client, link.ended]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if link.ended.done():
            raise _Broken(link.ended.result())
        return link

    async def _keep(self, link: _Link, previous: _Link | None, wait: float) -> None:
        """The SDK's client must be entered and left in one task, which no caller's can be."""
        silence = f"did not start within {text.duration(limits.MCP_START_SECONDS)}"
        deadline = asyncio.get_running_loop().call_later(limits.MCP_START_SECONDS, self._end, link, silence)

        async def notice(message: object) -> None:
            link.is_stale |= getattr(message, "method", "") == "notifications/tools/list_changed"

        try:
            await asyncio.sleep(max(0, wait))
            if previous and previous.task:
                await asyncio.wait([previous.task])
            await asyncio.to_thread(importlib.import_module, "clawmini.guard.mcp_wire")  # That takes a second.
            from mcp import Client

            transport = self._connect(lambda why: self._end(link, why))
            async with Client(transport, message_handler=notice, cache=None, validate_tool_results=False) as client:
                await self._list(link, client)
                deadline.cancel()
                link.client.set_result(client)
                self._rest(link)
                await asyncio.wait([link.ended])
        except Exception as error:
            self._end(link, str(error) if isinstance(error, Refused) else f"could not be used ({_cause(error)})")
        finally:
            deadline.cancel()
            self._end(link, "was shut down", is_failure=False)

    def _end(self, link: _Link, why: str, *, is_failure: bool = True) -> None:
        if link.ended.done():
            return
        link.ended.set_result(why)
        if link.task:  # A server that was ready gets the time to take its leave.
            grace = 2 * limits.KILL_GRACE_SECONDS if link.client.done() else 0
            asyncio.get_running_loop().call_later(grace, link.task.cancel)
        if is_failure:
            wait = min(_FIRST_WAIT_SECONDS * 2 ** min(self._failures, 16), limits.MCP_BACK_OFF_SECONDS)
            self._failures, self._last_failure, self._not_before = self._failures + 1, why, self._clock() + wait
            logger.warning("mcp_server_failed", cause=self._about(why))

    def _rest(self, link: _Link) -> None:
        def retire() -> None:
            if not link.users:
                self._end(link, "was idle", is_failure=False)

        if link is self._link:
            if self._idle:
                self._idle.cancel()
            self._idle = asyncio.get_running_loop().call_later(self._idle_seconds, retire)

    async def _ask(self, link: _Link, asking: Coroutine[Any, Any, Outcome], seconds: float) -> Outcome:
        answer = asyncio.create_task(asking)
        link.users += 1
        try:
            either: list[asyncio.Future[Any]] = [answer, link.ended]
            await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                self._end(link, f"gave no answer within {text.duration(seconds)}")
            elif error := answer.exception():
                self._end(link, f"failed ({_cause(error)})")
            else:
                return answer.result()
            raise _Broken(link.ended.result())
        finally:
            answer.cancel()
            link.users -= 1
            self._rest(link)

    async def _list(self, link: _Link, client: "Client") -> None:
        link.is_stale = False
        found: dict[str, Tool] = {}
        cursor = None
        for _ in range(limits.INTEGRATION_TOOLS):
            page = await client.list_tools(cursor=cursor)
            found |= {tool.name: _tool(tool) for tool in page.tools if re.fullmatch(TOOL_NAME, tool.name)}
            if not (cursor := page.next_cursor) or len(found) > limits.INTEGRATION_TOOLS:
                break
        if cursor or len(found) > limits.INTEGRATION_TOOLS:
            raise ValueError(f"it lists over {limits.INTEGRATION_TOOLS} tools")
        if tuple(found.values()) != self._tools:
            self._tools = tuple(found.values())

    async def _call(self, client: "Client", tool: str, arguments: dict[str, Any]) -> Answer:
        from mcp.shared.exceptions import MCPError

        try:
            result = await client.session.call_tool(tool, arguments)  # The client's own method may send it again.
        except MCPError as error:
            if type(error) is not MCPError:  # Its subclasses are for a connection or a session that is lost.
                raise
            return Answer.saying(error.message, is_error=True)
        blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        if not blocks and result.structured_content is not None:
            return Answer.saying(json.dumps(result.structured_content, ensure_ascii=False), is_error=result.is_error)
        return Answer(blocks, result.is_error)
