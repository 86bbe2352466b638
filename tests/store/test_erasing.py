import asyncio
import contextlib
import gzip
import json

import pytest

from clawmini.core import subagents, turns
from clawmini.core.content import Action, File, JobOrders, Message, OldLine, Output, ToolCall, TurnResult
from clawmini.core.erasure import erase as erase_rule
from clawmini.core.errors import NotFound, Unavailable
from clawmini.core.events import JobAdded, MessageReceived, Schedule
from clawmini.service.approvals import requests
from clawmini.service.auditing import erasing
from clawmini.service.backups import places
from clawmini.store import erasure, snapshot
from clawmini.store.blobs import Blobs
from clawmini.store.locks import locked
from clawmini.store.log import Erased
from clawmini_workers.archivist import Archivist
from tests.core.story import Given, queued, started
from tests.store.histories import archive
from tests.store.story import MAIN, OTHER, USER, ask, say, verify
from tests.store.test_archive import Crash, crash_at, on_a_real_server
from tests.support.redis_server import RedisServer

SECRET = "Qz7#kW9-vX2pL4"


def holders(folder, secret=SECRET):
    """The files that have the secret, as they are or once decompressed."""
    found = []
    for path in (path for path in folder.rglob("*") if path.is_file()):
        with contextlib.suppress(FileNotFoundError):
            data = path.read_bytes()
            if secret.encode() in (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data):
                found.append(path)
    return found


async def erase(runtime, *events):
    return await erasing.erase_events(runtime, USER, list(events), lambda _: None)


async def test_an_earlier_copy_is_named_and_a_misspelt_chat_is_not_called_erased(store):
    runtime = store.process()
    pasted = await say(runtime, SECRET)
    await say(runtime, "something else")

    assert (await erasing.plan(runtime, [f"main/{await say(runtime, SECRET)}"])).repeats == [f"chat:main/{pasted}"]
    with pytest.raises(NotFound, match="no chat 'mian'"):
        await erasing.erase_chat(runtime, USER, "mian", lambda _: None)


async def test_content_goes_from_every_process_and_what_needed_it_is_closed(store):
    runtime, other = store.process(), store.process()
    await ask(runtime)
    pasted = await say(runtime, SECRET)
    await runtime.journal.decide(MAIN, USER, lambda chat: turns.enqueue(chat, pasted, "main", "default"))
    await archive(runtime)
    kept = await say(runtime, f"you said {SECRET}")
    assert (await other.log.content_at(MAIN.name, pasted, Message)).text == SECRET

    report = await erase(runtime, f"main/{pasted}", "chat:main/5")

    assert report.closed == [f"Turn {pasted} was stopped.", "Request AAAAAA was cancelled."]
    assert report.repeats == [f"chat:main/{kept}"]
    for process in (runtime, other):
        for seq, kind in ((pasted, Message), (5, Action)):
            with pytest.raises(Erased, match="was erased"):
                await process.log.content_at(MAIN.name, seq, kind)
        assert SECRET in (await process.log.content_at(MAIN.name, kept, Message)).text
        state = await process.journal.state(MAIN)
        assert (state.queued, state.requests) == ([], {})
    shown = await requests.show(runtime, "AAAAAA")
    assert (shown.status, shown.command) == ("cancelled", [])
    assert "chat:main/5 was erased" in shown.card
    head = await runtime.log.feed_head()
    await erase(runtime, f"main/{pasted}")
    assert await runtime.log.feed_head() == head
    assert (await verify(other)).ok


def test_a_job_and_a_subagent_do_not_outlive_their_prompts():
    chat = Given(queued(2), started(2), JobAdded("digest", Schedule("every", "1h", "UTC"), 1000))
    caller = chat.state.turns[2]
    chat.when(subagents.spawn, caller, "scout", "main", "its own")
    chat.when(subagents.prompt, caller, chat.answer, Message(SECRET), waits=False)

    chat.when(erase_rule, ((4, chat.seq),))

    assert chat.state.timetable.jobs == {}
    assert chat.state.subagents.by_id["scout"].outcome == "stopped"
    assert not any(turn.subagent for turn in chat.state.turns.values())
    assert chat.state.turns[2].stop is None


@on_a_real_server
async def test_a_blob_goes_with_the_last_event_that_needs_it(store):
    runtime = store.process()
    file = File("note.txt", len(SECRET), runtime.blobs.put(SECRET.encode()))
    for stream, text in ((MAIN, f"{SECRET} " * 5000), (OTHER, "see the file")):
        message = Message(text, files=(file,))
        await runtime.journal.decide(stream, USER, lambda chat, it=message: chat.emit(MessageReceived("a", "b"), it))
    assert len(holders(store.workspace.state)) == 2

    assert "chat:other/1 needs" in (await erase(runtime, "main/1")).unreached[0]
    assert holders(store.workspace.state) == [runtime.blobs.path(file.digest)]
    await erase(runtime, "other/1")
    assert holders(store.workspace.state) == []
    assert (await verify(runtime)).ok


@on_a_real_server
async def test_an_append_that_was_tried_many_times_leaves_no_copy_behind(store):
    await say(runtime := store.process())
    await say(store.process(), "so that the first try is on old state")

    async def away(*_):
        raise Unavailable("Redis is away.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runtime.redis, "run", away)
        with pytest.raises(Unavailable):
            await say(runtime, SECRET * 5000)
    await erase(runtime, f"main/{await say(runtime, SECRET * 5000)}")

    assert holders(store.workspace.state) == []


@on_a_real_server
async def test_an_erasure_takes_nothing_from_a_backup_under_way_but_clears_what_a_killed_one_left(store, monkeypatch):
    await say(runtime := store.process(), SECRET * 5000)
    work, inspect, erasures = places.work_folder(store.workspace), snapshot._inspect, []

    async def overtaken(*arguments):
        if not erasures:
            erasures.append(asyncio.create_task(erase(store.process(), "main/2")))
            await asyncio.wait(erasures, timeout=0.2)
        return await inspect(*arguments)

    monkeypatch.setattr(snapshot, "_inspect", overtaken)
    with locked(places.lock_file(store.workspace)):
        await snapshot.write(runtime.journal, work)
        assert "being made now" in (await erasures[0]).unreached[0]
    assert (await snapshot.verify(work, store.identity.key, Blobs(work / "blobs"))).flaws == []
    assert holders(store.workspace.state)

    await erase(runtime, "main/2")
    assert holders(store.workspace.state) == []


@on_a_real_server
async def test_repeats_are_named_whatever_kind_of_content_holds_the_password(store):
    runtime = store.process()
    contents = [
        JobOrders(f"log in with {SECRET}"),
        Action("login", (), ("--password", SECRET), "host", "none", None, 10),
        ToolCall("Bash", {"command": f"login {SECRET}"}),
        OldLine({"role": "user", "content": f"use {SECRET}"}),
        TurnResult(stderr=Output(f"bad password {SECRET}"), command="python3.11"),
        Message(f"it was {SECRET}"),
        TurnResult(command="python3.11"),
    ]
    await runtime.journal.decide(MAIN, USER, lambda chat: [chat.emit(MessageReceived("a", "b"), it) for it in contents])

    for seq in range(1, 6):
        others = [f"chat:main/{n}" for n in range(1, 7) if n != seq]
        assert (await erasing.plan(runtime, [f"main/{seq}"])).repeats == others


@on_a_real_server
async def test_content_that_goes_without_an_erasure_or_returns_after_one_fails_verify(store):
    await say(runtime := store.process(), SECRET)
    await archive(runtime)
    [file] = runtime.log.archive.files()
    path = runtime.log.archive.folder / file.name
    original = path.read_bytes()

    await erasure._strip(runtime.log.archive, file, {MAIN.name: [(2, 2)]}, set())
    assert "no erasure is logged" in (await verify(runtime)).findings[0].problem

    path.write_bytes(original)
    assert (await verify(runtime)).ok
    await erase(runtime, "main/2")
    path.write_bytes(original)
    assert "is back" in (await verify(runtime)).findings[0].problem
    await erase(runtime, "main/2")
    assert (await verify(runtime)).ok


@on_a_real_server
@pytest.mark.parametrize("step", range(1, 18))
async def test_an_erasure_that_a_crash_cuts_short_is_finished_by_the_scheduler(store, step):
    await say(dying := store.process(), SECRET)
    await say(dying, SECRET * 5000)
    with pytest.MonkeyPatch.context() as patch:
        crash_at(step, dying, patch)
        with pytest.raises(Crash):
            await erase(dying, "main/2", "main/3")
    assert (await verify(store.process())).ok

    await Archivist(runtime := store.process()).look()

    assert holders(store.workspace.state) == []
    assert store.raw.xlen(store.key("chat:main")) == 0
    assert runtime.log.archive.warnings() == []
    assert (await verify(runtime)).ok


@on_a_real_server
async def test_nothing_lingers_in_redis_beside_an_event_that_arrives_during_the_erasure(store, monkeypatch):
    store.raw.config_set("rdbcompression", "no")
    await say(runtime := store.process(), SECRET)
    move = erasure.Mover.move

    async def overtaken(mover, until):
        await say(store.process(), "meanwhile")
        await move(mover, until)
        assert SECRET.encode() in store.raw.dump(store.key("chat:main"))

    monkeypatch.setattr(erasure.Mover, "move", overtaken)
    await erase(runtime, "main/2")

    assert SECRET.encode() not in store.raw.dump(store.key("chat:main"))
    assert await say(runtime) == 5
    assert (await verify(runtime)).ok


def test_the_commands_leave_no_byte_of_it_in_the_workspaces_own_folder(unconfined):
    claw = unconfined
    with claw.redis() as client:
        client.config_set("rdbcompression", "no")  # So that a search of its files means something.
    claw.add_agent("other")
    pasted = claw.send(f"echo {SECRET!r}")["id"]
    claw.reply("echo second-secret; seq 10000", "other")
    assert any("redis" in path.parts for path in holders(claw.folder))

    assert "--yes" in claw.run("audit", "erase", f"main/{pasted}", code=1).stderr
    assert "no content" in claw.run("audit", "erase", "-y", "main/1", code=1).stderr
    assert "no event" in claw.run("audit", "erase", "-y", "main/999", code=1).stderr
    said = claw.run("audit", "erase", "--yes", f"main/{pasted}").stdout
    assert "Backups" in said
    claw.run(*said.partition("too: clawmini ")[2].split(), "--yes")

    assert holders(claw.folder) == []
    assert [line["content"].endswith("was erased.") for line in claw.transcript()] == [True, True]
    places = {path.relative_to(claw.workspace.state).parts[0] for path in holders(claw.folder, "second-secret")}
    assert places == {"archive", "blobs"}
    claw.run("chats", "delete", "other", "--erase", "--yes")
    assert holders(claw.folder, "second-secret") == []
    assert claw.reply("echo on") == "on"
    assert claw.json("audit", "archive", "--all")["left"] == 0
    assert claw.transcript()[-1]["content"] == "on"
    assert len(claw.events("ContentErased")) == 3
    claw.run("audit", "verify")


def test_an_outside_redis_that_will_not_rewrite_its_files_is_named(empty, tmp_path):
    server = RedisServer(tmp_path / "redis").start()
    try:
        with server.client() as client:
            client.execute_command("ACL", "SETUSER", "default", "-bgrewriteaof")
        empty.env["CLAWMINI_REDIS_URL"] = server.url
        claw = empty.init("none").up()
        report = claw.json("audit", "erase", "--yes", f"main/{claw.send(f': {SECRET}')['id']}")
        assert holders(server.folder)
        assert "may still hold it" in json.dumps(report["unreached"])
        claw.run("down")
    finally:
        server.kill()
