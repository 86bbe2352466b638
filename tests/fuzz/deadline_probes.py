"""Deadlines that are tried in this process, at their true length. The other side steps the clock, and answers."""

import asyncio
import contextlib
import ipaddress
import time
import types

import msgspec
from aiohttp import web

from clawmini.adapters.kit.courier import Courier
from clawmini.core.errors import Refused
from clawmini.core.network import Destination
from clawmini.guard.mcp_server import McpServer
from clawmini.integrations.calendar import web as calendar_web
from clawmini.sandbox.egress.admission import Admission
from clawmini.sandbox.egress.failures import Failure
from clawmini.sandbox.secrets import Secrets
from tests.calendars.conftest import feed
from tests.fuzz.limit_rig import completes, pass_time, probe
from tests.fuzz.log_probes import in_a_world
from tests.fuzz.source_probes import mail_user
from tests.mail.test_mailbox import mailbox
from tests.proxy.rig import HOST, PUBLIC, Gate

_SLOW = 5  # What the work itself may take, on a busy machine.


@in_a_world("REDIS_CALL_SECONDS", margin=3, times=100)
async def redis_call(world, seconds):
    redis = world.runtime.redis
    waiting = asyncio.create_task(completes(redis.call("BLPOP", "a", 0)))
    await asyncio.sleep(0.1)
    await pass_time(seconds)
    await redis.call("LPUSH", "a", "a")
    return seconds * await waiting


@probe("PROXY_CONNECT_SECONDS", margin=2, times=100)
async def proxy_connect(rig, seconds):
    """The connector is the probe's, and reaches nothing."""
    admission = Admission(Gate(), None, lambda *_: pass_time(seconds), None)
    with contextlib.suppress(Failure):
        await admission.connect(Destination(HOST, 443), [ipaddress.ip_address(PUBLIC)])
        return seconds
    return 0


@probe("ADAPTER_CALL_SECONDS", margin=2, times=100)
async def adapter_call(rig, seconds):
    waits = [0, seconds]
    ledger = types.SimpleNamespace(check_holder=lambda: asyncio.sleep(0), title="A")
    troubles = types.SimpleNamespace(note=lambda *_: None, clear=lambda *_: None)
    await Courier(ledger, None, troubles).insist(lambda: pass_time(waits.pop()))
    return seconds * len(waits)


async def _slow_feed(world, seconds, steps=1):
    """It leads to itself, with a wait at each step."""
    waits = [seconds / steps] * steps

    async def answer(request):
        await pass_time(waits.pop())
        return web.Response(status=302, headers={"Location": "/"}) if waits else web.Response(text=feed())

    return await world.serve(answer)


@in_a_world("CALENDAR_REQUEST_SECONDS", margin=_SLOW, times=100)
async def calendar_request(world, seconds):
    return seconds * await completes(calendar_web.request("GET", await _slow_feed(world, seconds)))


@in_a_world("POLL_SECONDS", margin=20, times=1.7)
async def poll(world, seconds):
    """Each request is in time, and only their sum is not."""
    settings = {"ics": await _slow_feed(world, seconds, steps=4)}
    world.workspace.integrations_file.write_bytes(
        msgspec.json.encode({"integrations": {"home": {"calendar": settings}}})
    )
    return seconds * await completes(world.poll())


@probe("MAIL_SECONDS", margin=10, times=100)
async def mail_call(rig, seconds):
    """The server is held up as it checks the login."""
    with mail_user(rig) as ann:
        loop, authenticate = asyncio.get_running_loop(), ann.servers.login.authenticate

        async def slowly(credentials):
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(pass_time(seconds), loop))
            return await authenticate(credentials)

        ann.servers.login.authenticate = slowly
        return seconds * await completes(mailbox(ann).poll(None))


@probe("MAIL_CONNECT_SECONDS", lowered=4, margin=3, times=2)
async def mail_connect(rig, seconds):
    """A socket has a clock of its own. The server is slow to begin its handshake."""
    with mail_user(rig) as ann:
        box = mailbox(ann)
        ann.servers._loop.call_soon_threadsafe(time.sleep, seconds)
        return seconds * await completes(box.poll(None))


class _Mcp:
    """A server on the official SDK, in this process."""

    def __init__(self, start=0, call=0):
        from mcp import types as messages
        from mcp.server.lowlevel import Server

        self.starts = 0

        async def list_tools(*_):
            await pass_time(start)
            return messages.ListToolsResult(tools=[])

        async def call_tool(*_):
            await pass_time(call)
            return messages.CallToolResult(content=[])

        self._server = Server("a", on_list_tools=list_tools, on_call_tool=call_tool)

    def _connect(self, broke):
        self.starts += 1
        return self._server

    async def __aenter__(self):
        self.gateway = McpServer("a", self._connect, Secrets())
        return self

    async def __aexit__(self, *_):
        await self.gateway.close()


@probe("MCP_START_SECONDS", margin=2 * _SLOW, times=100)
async def mcp_start(rig, seconds):
    async with _Mcp(start=seconds) as server:
        return seconds * await completes(server.gateway.tools())


@probe("TOOL_SECONDS", margin=_SLOW, times=100)
async def tool_call(rig, seconds):
    async with _Mcp(call=seconds) as server:
        return seconds * await completes(server.gateway.call("a", {}))


@probe("MCP_IDLE_SECONDS", margin=_SLOW, times=100)
async def mcp_idle(rig, seconds):
    async with _Mcp() as server:
        await server.gateway.call("a", {})
        await pass_time(seconds)
        await server.gateway.call("a", {})
        return seconds * (server.starts == 1)


@probe("MCP_BACK_OFF_SECONDS", margin=2, times=10)
async def mcp_back_off(rig, seconds):
    """Whether it still waits so long after the twentieth failure, when doubling would give hours."""
    now, starts = 0, []

    def connect(broke):
        starts.append(now)
        raise Refused("It does not start. Mend it")

    server = McpServer("a", connect, Secrets(), clock=lambda: now)
    for step in [10**6] * 20 + [seconds]:
        now += step
        assert not await completes(server.tools())
    return seconds * (len(starts) == 20)
