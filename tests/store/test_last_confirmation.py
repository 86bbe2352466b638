"""Each kind of request confirms its claim as the last step before its effect, and has none if that is refused."""

import asyncio
import json
import time
import types

import pytest

from clawmini.core import chats, limits
from clawmini.core.content import BudgetOffer, Erasure, Message, ToolUse
from clawmini.core.errors import Conflict
from clawmini.core.events import Amounts, MessageReceived
from clawmini.service.approvals.kinds import kind_of, settings
from clawmini.service.spending import budgets
from clawmini.service.tools import gateway
from tests.jobs.conftest import redis_url, world
from tests.store.story import MAIN, USER
from tests.support import mcp_server

__all__ = ["redis_url", "world"]


async def closed():
    raise Conflict("It was closed.")


async def run(runtime, kind, pinned, confirm=closed):
    request = types.SimpleNamespace(id="AAAAAA", filed=types.SimpleNamespace(agent="default"), answered_by=USER)
    return await kind_of(kind).run(runtime, request, pinned, asyncio.Future(), confirm)


async def test_a_closed_run_raises_no_budget_and_erases_nothing(world):
    runtime = world.runtime

    def send(chat):
        chats.create(chat)
        return chat.emit(MessageReceived("main", "default"), Message("Keep this."))

    seq = await runtime.journal.decide(MAIN, USER, send)
    head, today = await runtime.log.feed_head(), budgets.day_of(runtime, runtime.clock())

    for kind, pinned in (
        ("budget", BudgetOffer(today, Amounts(1), Amounts(1), Amounts(2))),
        ("erasure", Erasure({f"{MAIN.name}/{seq}": "a message"})),
    ):
        with pytest.raises(Conflict, match="was closed"):
            await run(runtime, kind, pinned)

    assert await runtime.log.feed_head() == head


async def test_settings_are_not_written_by_a_run_that_was_closed_while_it_checked_them(world, monkeypatch):
    path = settings.file_named(world.runtime, "default", "settings")
    before, pinned = path.read_bytes(), settings.pin(world.runtime, path, ["set timezone Asia/Tokyo"], "")

    async def confirm():
        if settings.time is not time:
            await closed()
        later = time.monotonic() + limits.SILENCE_SECONDS
        monkeypatch.setattr(settings, "time", types.SimpleNamespace(monotonic=lambda: later))

    with pytest.raises(Conflict, match="was closed"):
        await run(world.runtime, "settings", pinned, confirm)

    assert path.read_bytes() == before


async def test_a_tool_is_not_called_by_a_run_that_was_closed_while_its_server_started(world, tmp_path):
    runtime, entry = world.runtime, {**mcp_server.entry(tmp_path), "deniedTools": ["delete_emails"]}
    world.workspace.integrations_file.write_text(json.dumps({"integrations": {"mail": entry}}))
    pinned = ToolUse("mail", "send_email", {}, gateway.account_of(runtime, gateway.entry_of(runtime, "mail")))

    try:
        ending = await run(runtime, "tool", pinned)
        await (await gateway.view(runtime, "mail")).integration.call("read_email", {})
    finally:
        await runtime.integrations.pop("mail")[1].close()
        runtime.runner.close()

    assert ending.outcome == "failed"
    assert [name for name, _ in mcp_server.calls(tmp_path)] == ["read_email"]
