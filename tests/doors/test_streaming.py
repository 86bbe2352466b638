"""Answers that fail after their status has been sent."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from clawmini.api.http import refusals
from clawmini.api.streaming import json_lines, server_sent


@pytest.mark.parametrize("stream", [json_lines, server_sent])
@pytest.mark.parametrize(("error", "code"), [(OSError("full"), "unavailable"), (KeyError(), "internal")])
async def test_any_failure_part_way_is_the_last_line(stream, error, code):
    async def items():
        yield {"done": 1}
        raise error

    async def handler(request):
        return await stream(request, items())

    app = web.Application(middlewares=[refusals])
    app.router.add_get("/", handler)
    async with TestClient(TestServer(app)) as client:
        said = await (await client.get("/")).text()
    assert "HTTP/" not in said
    assert json.loads(said.strip().rpartition("\n")[2].removeprefix(": "))["code"] == code
