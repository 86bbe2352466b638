"""An append lands or not, and its writer hears only of an outage. Trying again must store it exactly once."""

import asyncio
import types

import pytest

from clawmini.adapters.kit.ledger import Ledger
from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.errors import Unavailable
from clawmini.service.approvals import filing
from clawmini.service.monitoring import status
from clawmini.store.roster import Report
from tests.store.story import ACTION, MAIN, USER, ask, say


@pytest.fixture
def runtime(store):
    return store.process()


def lose_one_reply(runtime, fate, meanwhile):
    """The next append is "stored", "lost", or "late": stored only when the second try is on its way."""
    append, first = runtime.log.append, []

    async def failing(*arguments):
        if first:
            runtime.log.append = append
            if fate == "late":
                await append(*first)
            return await append(*arguments)
        first.extend(arguments)
        if fate == "stored":
            await append(*arguments)
        if fate != "late":
            await meanwhile()
        raise Unavailable("It gave no answer in time.")

    runtime.log.append = failing


async def stored(runtime, stream, kind):
    return [item.record.event for item in await runtime.log.page(stream.name, 1) if type(item.record.event) is kind]


@pytest.mark.parametrize("fate", ["stored", "lost", "late"])
async def test_a_request_that_runs_unasked_is_filed_once(store, runtime, fate):
    await ask(runtime)
    rules = runtime.blobs.put(b"{}")

    def draft(request_id, _):
        return e.RequestOpened(request_id, "policy", "free", "main", "AAAAAA", 2, 10**15, "autoApprove", rules)

    lose_one_reply(runtime, fate, lambda: say(store.process()))
    filed = await filing.file(runtime, USER, "main", draft, ACTION)

    assert [event.request for event in await stored(runtime, MAIN, e.RequestApproved)] == [filed.request]


async def test_an_adapter_queues_a_notice_once(runtime):
    ledger = Ledger(runtime, types.SimpleNamespace(name="discord"))
    await ledger.decide(lambda adapter: adapter.emit(e.AdapterStarted(runtime.worker, "1")))

    lose_one_reply(runtime, "stored", lambda: asyncio.sleep(0))
    await ledger.record(e.NoticeQueued(request="AAAAAA"))

    assert len(await stored(runtime, ledger.stream, e.NoticeQueued)) == 1


async def test_a_silent_process_does_not_count_as_alive_because_the_clock_was_set_back(runtime):
    ahead = runtime.clock() + 1000 * (limits.SILENCE_SECONDS + 3600)
    for name, seen_at in (("silent", ahead), ("alive", runtime.clock())):
        await runtime.roster.report(Report(name, 1, "elsewhere", ["discord"], seen_at))
    runtime.clock = lambda: seen_at

    assert [report.id for report in await status.living(runtime)] == ["alive"]
