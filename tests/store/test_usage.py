import json
from datetime import date, datetime

from clawmini.core import chats, limits
from clawmini.core import events as e
from clawmini.core.content import Message
from clawmini.service.auditing import audit
from clawmini.service.runtime import Runtime
from clawmini.service.spending import usage
from tests.store.story import MAIN, USER

FREE, PRICED = e.Usage(100, 10), e.Usage(200, 20, 50, 0.25)


def process_at(store, moment, zone="UTC"):
    store.workspace.settings_file.write_text(json.dumps({"timezone": zone}))
    instant = int(datetime.fromisoformat(moment).timestamp() * 1000)
    return Runtime(store.workspace, store.identity, store.process().redis, "p", lambda: instant)


async def use(runtime, used, source="user", routine=None, delegated=""):
    """The projector runs between the turn and its usage, as it does while an agent works."""

    def queue(chat):
        chats.create(chat)
        turn = chat.emit(e.MessageReceived("main", "default"), Message("go"))
        chat.emit(e.TurnQueued(turn, "main", "default", source, (turn,), routine=routine))
        return turn

    turn = await runtime.journal.decide(MAIN, USER, queue)
    await runtime.views.catch_up()
    recorded = e.UsageRecorded(turn, "main", "default", "claude", "a-model", used, delegated=delegated)
    await runtime.journal.decide(MAIN, USER, lambda chat: chat.emit(recorded))


async def test_usage_is_summed_by_kind_of_turn_with_delegated_runs_apart_and_a_rebuild_agrees(store):
    runtime = process_at(store, "2026-03-10T12:00Z")
    await use(runtime, PRICED)
    await use(runtime, FREE)
    await use(runtime, FREE, "job", "hourly")
    await use(runtime, PRICED, delegated="mail")

    report = await usage.report(runtime, 7)

    by_kind = usage.summed(report.own, lambda row: row.use.kind)
    assert {kind: (it.input_tokens, usage.known_cost(it), it.unpriced) for kind, it in by_kind.items()} == {
        "chat": (300, 0.25, 1),
        "hourly": (100, None, 1),
    }
    assert [(row.use.delegated, row.tally.cost) for row in report.delegated] == [("mail", 0.25)]
    await audit.rebuild(runtime, lambda _: None)
    assert await usage.report(runtime, 7) == report


async def test_days_are_the_users_even_in_a_zone_that_is_off_by_a_quarter(store):
    await use(process_at(store, "2026-03-09T18:14:59Z"), FREE)
    await use(process_at(store, "2026-03-09T18:15:00Z"), PRICED)
    in_nepal = process_at(store, "2026-03-10T12:00Z", "Asia/Kathmandu")

    both, today = await usage.report(in_nepal, 2), await usage.report(in_nepal, 1)

    assert [(row.day, row.tally.input_tokens) for row in both.own] == [
        (date(2026, 3, 9), 100),
        (date(2026, 3, 10), 200),
    ]
    assert today.own == both.own[1:]


async def test_the_view_keeps_only_the_newest_quarters(store, monkeypatch):
    monkeypatch.setattr(limits, "USAGE_QUARTERS_IN_VIEW", 2)
    for day in (1, 2, 3):
        await use(runtime := process_at(store, f"2026-03-0{day}T12:00Z"), FREE)

    assert [row.day.day for row in (await usage.report(runtime, 7)).own] == [2, 3]
