"""MCP servers that misbehave, and one on the official SDK over HTTP."""

import asyncio
import contextlib
import os
import socket

import msgspec
import pytest
import uvicorn
from aiohttp import web

from clawmini.config.integrations import IntegrationEntry
from clawmini.config.territory import Territory
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.core.integration import Interrupted
from clawmini.guard import mcp_wire, server_settings
from clawmini.guard.mcp_server import McpServer
from clawmini.sandbox.runner import Runner
from clawmini.sandbox.secrets import Secrets
from tests.support import mcp_server
from tests.support.loop_clock import skip_ahead
from tests.support.processes import eventually, is_alive


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
async def serving(tmp_path):
    """Gives a server and its clock."""
    runner, made = Runner("test"), []

    def make(entry=None):
        entry = msgspec.convert(entry or mcp_server.entry(tmp_path), IntegrationEntry)

        def connect(broke):
            if entry.url:
                return mcp_wire.over_http(entry.url, entry.headers, broke)
            launch = server_settings.launch_of(entry, os.environ, tmp_path, Territory(set()))
            return mcp_wire.over_stdio(runner, launch, tmp_path / "scratch", Secrets(), broke)

        clock = Clock()
        made.append(McpServer("mail", connect, Secrets(), clock=clock))
        return made[-1], clock

    yield make
    for server in made:
        await server.close()
    runner.close()


@pytest.mark.parametrize(
    ("then", "cause"),
    [("hang", "gave no answer"), ("crash", "exited with code 3"), ("flood", "over 4 MiB"), ("chatter", "flooded")],
)
async def test_a_broken_call_is_an_error_and_is_not_repeated(serving, tmp_path, then, cause):
    server, clock = serving()

    calling = asyncio.create_task(server.call("send_email", {"then": then}))
    if then == "hang":
        await asyncio.to_thread(eventually, lambda: mcp_server.calls(tmp_path), 60)
        skip_ahead(limits.TOOL_SECONDS)
    with pytest.raises(Interrupted, match=cause):
        await calling
    clock.now += 1

    assert (await server.call("read_email", {"text": "x" * 200_000})).text.endswith("x" * 200_000)
    assert [name for name, _ in mcp_server.calls(tmp_path)] == ["send_email", "read_email"]
    assert [is_alive(pid) for pid in mcp_server.starts(tmp_path)] == [False, True]


async def test_a_server_that_keeps_failing_is_started_ever_less_often(serving, tmp_path):
    server, clock = serving(
        {"command": "sh", "args": ["-c", f"echo 1 >> {tmp_path}/starts; echo no login >&2; exit 1"]}
    )
    for _ in range(6):
        clock.now += 60
        with pytest.raises(Refused, match="exited with code 1, saying: no login") as refusal:
            await server.call("send_email", {})
        assert not isinstance(refusal.value, Interrupted)

    with pytest.raises(Refused, match=r"no login\. It can be tried again in 8 s"):
        await server.tools()
    assert len(mcp_server.starts(tmp_path)) == 6


async def test_an_idle_server_ends_and_only_a_call_starts_it_again(serving, tmp_path):
    server, _ = serving()
    await asyncio.gather(*(server.call("read_email", {}) for _ in range(5)))
    (first,) = mcp_server.starts(tmp_path)

    skip_ahead(limits.MCP_IDLE_SECONDS)
    await asyncio.to_thread(eventually, lambda: not is_alive(first))

    assert len(await server.tools(for_listing=True)) == len(mcp_server.TOOLS)
    assert mcp_server.starts(tmp_path) == [first]
    assert (await server.call("read_email", {"then": "fail"})).is_error


async def test_a_server_on_the_sdk_is_reached_over_http_with_its_headers(serving, tmp_path):
    app, keys = mcp_server.on_the_sdk(tmp_path).streamable_http_app(), set()

    async def noting_keys(scope, receive, send):
        keys.update(value for name, value in scope.get("headers", ()) if name == b"authorization")
        await app(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = uvicorn.Server(uvicorn.Config(noting_keys, log_config=None, timeout_graceful_shutdown=1))
        hosting = asyncio.create_task(host.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server, clock = serving({"url": url, "headers": {"Authorization": "Bearer abc"}})
        marks = {tool.name: (tool.read_only, tool.destructive) for tool in await server.tools()}
        answer = await server.call("read_email", {"text": "é"})
        host.should_exit = True
        await hosting

    assert [marks[name] for name in ("read_email", "send_email", "empty_trash")] == [(1, 0), (0, 0), (0, 1)]
    assert (answer.text, keys) == ("read_email done: é", {b"Bearer abc"})
    with pytest.raises(Interrupted):
        await server.call("read_email", {})
    clock.now += 1
    with pytest.raises(Refused, match="could not be used"):
        await server.tools()


@pytest.mark.parametrize(("status", "cause"), [(200, "over 4 MiB"), (401, "refused the credentials")])
async def test_a_web_server_that_floods_or_refuses_is_an_error(serving, status, cause):
    async def respond(request):
        response = web.StreamResponse(status=status, headers={"Content-Type": "application/json"})
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            for _ in range(100 if status == 200 else 0):
                await response.write(b" " * 65536)
        return response

    host = web.ServerRunner(web.Server(respond))
    await host.setup()
    await web.TCPSite(host, "127.0.0.1", 0).start()
    server, _ = serving({"url": f"http://127.0.0.1:{host.addresses[0][1]}/mcp"})

    with pytest.raises(Refused, match=cause):
        await server.tools()
    await server.close()
    await host.cleanup()
