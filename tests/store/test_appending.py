import asyncio
import json

import pytest

from clawmini.config.workspace import Workspace
from clawmini.core import limits
from clawmini.core.content import Message
from clawmini.core.errors import Conflict, SettingsError
from clawmini.core.events import DirectoryTaken, MessageReceived
from clawmini.core.streams import directory_stream
from clawmini.store.heartbeats import Heartbeat
from clawmini.store.identity import load_identity
from clawmini.store.log import Duplicate, RequestIdTaken
from tests.store.story import MAIN, OTHER, USER, approve, ask, say, verify


async def test_an_event_is_readable_json_under_its_number_with_its_text_apart(store):
    await say(store.process(), "a private thought")

    (first_id, _), (second_id, fields) = store.raw.xrange(store.key("chat:main"))
    assert (first_id, second_id) == (b"1-0", b"2-0")
    envelope = json.loads(fields[b"event"])
    assert envelope["v"] == 1
    assert envelope["actor"] == {"kind": "user", "door": "cli"}
    assert envelope["event"] == {"type": "MessageReceived", "agent": "main", "session": "default"}
    assert b"private" not in fields[b"event"]
    assert json.loads(fields[b"content"])["body"] == {"text": "a private thought"}


async def test_the_same_text_twice_has_two_digests(store):
    runtime = store.process()
    entries = [await runtime.log.entry(MAIN.name, await say(runtime, "1234")) for _ in range(2)]
    assert entries[0].envelope.content != entries[1].envelope.content


async def test_large_content_lies_in_a_blob_and_reads_the_same(store):
    text = "é" * limits.CONTENT_IN_REDIS_BYTES
    seq = await say(store.process(), text)

    assert b"content" not in store.raw.xrange(store.key("chat:main"))[-1][1]
    assert (await store.process().log.content_at(MAIN.name, seq, Message)).text == text


async def test_processes_that_race_lose_nothing_and_the_feed_has_one_order(store):
    processes = [store.process() for _ in range(4)]
    numbers = await asyncio.gather(*(say(p, stream=s) for p in processes for s in (MAIN, OTHER) * 10))

    assert sorted(numbers) == sorted([*range(2, 42)] * 2)
    links = await processes[0].log.links(0)
    assert [link.position for link in links] == list(range(1, 83))
    assert [link.seq for link in links if link.stream == MAIN.name] == list(range(1, 42))
    assert (await verify(store.process())).ok


async def test_of_answers_from_several_processes_the_first_wins(store):
    await ask(store.process())
    processes = [store.process() for _ in range(4)]
    for runtime in processes:
        await runtime.journal.state(MAIN)

    answers = await asyncio.gather(*map(approve, processes), return_exceptions=True)

    assert sorted(type(answer).__name__ for answer in answers) == [Conflict.__name__] * 3 + ["NoneType"]


async def test_a_refusal_is_never_made_on_remembered_state(store):
    behind = store.process()
    await say(behind)
    await ask(store.process())

    await approve(behind)

    assert (await behind.journal.state(MAIN)).requests["AAAAAA"].status == "approved"


async def test_an_idempotency_key_appends_once_in_each_chat(store):
    await say(store.process(), key="k")
    with pytest.raises(Duplicate) as duplicate:
        await say(store.process(), key="k")
    await say(store.process(), stream=OTHER, key="k")

    assert (duplicate.value.first, duplicate.value.last) == (1, 2)
    assert [store.raw.xlen(store.key(name)) for name in ("chat:main", "chat:other")] == [2, 2]


async def test_a_request_id_is_given_once_across_chats(store):
    await ask(store.process())
    with pytest.raises(RequestIdTaken):
        await ask(store.process(), stream=OTHER)

    assert not store.raw.exists(store.key("chat:other"))
    assert await store.process().log.stream_of_request("AAAAAA") == MAIN.name


async def test_a_stream_that_was_only_read_still_guards_the_append(store):
    runtime, rival, seen = store.process(), store.process(), []

    async def plan(chat, transaction):
        seen.append((await transaction.open(OTHER)).state.exists)
        chat.emit(MessageReceived("main", "default"), Message("x"))
        (await transaction.open(directory_stream("d"))).emit(DirectoryTaken("main"))
        if len(seen) == 1:
            await say(rival, stream=OTHER)

    await runtime.journal.transact(MAIN, USER, plan)

    assert seen == [False, True]
    assert [store.raw.xlen(store.key(name)) for name in ("chat:main", "dir:d")] == [1, 1]


async def test_loading_reads_only_what_follows_the_cached_state(store):
    runtime = store.process()
    await ask(runtime)
    for _ in range(200):
        await say(runtime)
    cold, read = store.process(), []
    walk = cold.log.walk

    async def counting(*arguments):
        async for item in walk(*arguments):
            read.append(item)
            yield item

    cold.log.walk = counting
    assert await cold.journal.state(MAIN) == await runtime.journal.state(MAIN)
    assert 0 < len(read) < 64


async def test_workspaces_share_a_server_and_see_nothing_of_each_other(store, tmp_path):
    (tmp_path / "second" / ".clawmini").mkdir(parents=True)
    before = set(store.raw.keys())
    await ask(store.process())

    assert all(key.decode().startswith(store.key("")) for key in set(store.raw.keys()) - before)
    assert not (await store.process(Workspace(tmp_path / "second")).journal.state(MAIN)).exists


async def test_the_prefix_is_no_part_of_the_seal(store):
    await ask(runtime := store.process())
    await runtime.journal.flush()
    for key in store.raw.keys(store.key("*")):
        store.raw.rename(key, key.replace(store.identity.id.encode(), b"moved" + store.identity.id.encode()))
    path = store.workspace.state / "identity.json"
    path.write_text(path.read_text().replace(store.identity.id, f"moved{store.identity.id}"))

    verdict = await verify(store.process(store.workspace))
    assert (verdict.ok, verdict.events) == (True, 5)


async def test_a_lost_key_or_a_newer_format_is_refused_and_never_replaced(store):
    await say(runtime := store.process())
    await runtime.journal.flush()
    path = store.workspace.state / "identity.json"

    path.write_text(path.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(SettingsError, match="newer clawmini"):
        load_identity(store.workspace)
    path.unlink()
    with pytest.raises(SettingsError, match="is missing"):
        load_identity(store.workspace)
    assert not path.exists()


async def test_heartbeats_are_capped_and_stay_out_of_the_feed(store, monkeypatch):
    monkeypatch.setattr(limits, "HEARTBEATS_KEPT", 3)
    runtime = store.process()
    beats = [Heartbeat("main", "turn", str(number), "w") for number in range(5)]
    for beat in beats:
        await runtime.heartbeats.beat(beat)

    assert (await runtime.heartbeats.since(b"0-0"))[1] == beats[2:]
    assert await runtime.log.feed_head() == 0


async def test_a_process_knows_its_own_links_without_a_read_and_never_skips_those_of_another(store):
    mine, another = store.process(), store.process()
    await say(mine)
    await say(another, stream=OTHER)
    await say(mine)
    feed, own_after = await mine.log.links(0), mine.journal.changes.own_after
    assert [link.stream for link in feed] == [MAIN.name] * 2 + [OTHER.name] * 2 + [MAIN.name]

    assert await own_after(0) == feed[:2]
    assert await own_after(2) == []
    assert await own_after(4) == feed[4:]
    assert await own_after(5) == []
