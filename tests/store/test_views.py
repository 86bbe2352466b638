import asyncio
import random

from clawmini.core import chats, requests
from clawmini.core.events import JobAdded, Schedule
from clawmini.core.streams import chat_stream
from clawmini.service.auditing import audit
from tests.store.story import MAIN, OTHER, USER, approve, ask, say


def dump(store):
    hashes = {name: store.raw.hgetall(store.key(f"view:{name}")) for name in ("requests", "pending", "chats")}
    return {**hashes, "order": store.raw.zrange(store.key("view:request-order"), 0, -1, withscores=True)}


async def test_views_built_step_by_step_by_rivals_equal_a_rebuild(store):
    runtime, chance, pending = store.process(), random.Random(7), {}
    projectors = [store.process(), store.process()]
    for step in range(150):
        stream = chat_stream(chance.choice("abc"))
        roll = chance.random()
        if roll < 0.35:
            await ask(runtime, f"R{step}", stream)
            pending[f"R{step}"] = stream
        elif roll < 0.6 and pending:
            name, stream = pending.popitem()
            answer = chance.choice([requests.approve, lambda chat, name: requests.reject(chat, name, "no")])
            await runtime.journal.decide(stream, USER, lambda chat, name=name, answer=answer: answer(chat, name))
        elif roll < 0.65:
            await runtime.journal.decide(stream, USER, chats.delete)
            pending = {name: other for name, other in pending.items() if other.name != stream.name}
        else:
            await say(runtime, stream=stream)
        if chance.random() < 0.3:
            await asyncio.gather(*(projector.views.advance() for projector in projectors))
    await runtime.views.catch_up()
    live = dump(store)
    assert pending
    assert (await runtime.views.pending()).keys() == pending.keys()

    assert await audit.rebuild(store.process(), lambda _: None) == await runtime.log.feed_head()
    assert dump(store) == live


async def test_a_forged_view_of_a_request_is_not_believed(store):
    await ask(runtime := store.process())
    await runtime.views.catch_up()
    stored = store.raw.hget(store.key("view:requests"), "AAAAAA")
    store.raw.hset(store.key("view:requests"), "AAAAAA", stored.replace(b"pending", b"succeeded"))

    assert await runtime.views.requests(["AAAAAA"]) == []


async def test_an_entry_that_the_projector_cannot_read_marks_its_chat_and_stops_no_other(store):
    runtime = store.process()
    await say(runtime)
    await say(runtime)
    await ask(runtime, stream=OTHER)
    await approve(runtime, stream=OTHER)
    store.raw.xdel(store.key("chat:main"), "2-0")
    store.raw.xadd(store.key("feed"), {"nonsense": "1"})

    await runtime.views.catch_up()

    assert await runtime.log.damage() == {MAIN.name: "event chat:main/2: missing"}
    assert [request.status for request in await runtime.views.requests(["AAAAAA"])] == ["approved"]
    assert await runtime.views.position() == await runtime.log.feed_head()


async def test_only_a_chat_that_has_had_a_job_counts_as_automated_until_it_is_deleted(store):
    runtime, job = store.process(), JobAdded("job", Schedule("every", "1h", "UTC"), 1)
    for stream in (MAIN, OTHER):
        await say(runtime, stream=stream)
    await runtime.journal.decide(MAIN, USER, lambda chat: chat.emit(job))
    await say(runtime)
    assert await runtime.views.automated_chats() == ["main"]

    await runtime.journal.decide(MAIN, USER, chats.delete)
    await say(runtime)
    assert await runtime.views.automated_chats() == []


async def test_a_chat_whose_summary_does_not_say_may_have_jobs(store):
    runtime = store.process()
    await say(runtime)
    assert await runtime.views.automated_chats() == []

    store.raw.hset(store.key("view:chats"), "main", '{"createdAt": 1, "messages": 1}')
    assert await runtime.views.automated_chats() == ["main"]
