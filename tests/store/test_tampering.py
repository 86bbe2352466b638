import pytest

from clawmini.core.errors import Damaged, Refused
from clawmini.core.events import LossAccepted
from clawmini.store.log import Lost
from clawmini.store.mover import Mover
from tests.store.story import MAIN, OTHER, accept_loss, approve, ask, claim, say, verify


def edit(field, old, new):
    def change(store):
        def rewritten(entries):
            entries[2][1][field] = entries[2][1][field].replace(old, new)

        store.rewrite("chat:main", rewritten)

    return change


def swap(store):
    store.rewrite("chat:main", lambda e: [*e[:2], (e[2][0], e[3][1]), (e[3][0], e[2][1]), *e[4:]])


def insert(store):
    store.rewrite("chat:main", lambda e: [*e[:3], (b"3-1", e[2][1]), *e[3:]])


def append_a_copy(store):
    store.raw.xadd(store.key("chat:main"), store.raw.xrange(store.key("chat:main"))[-1][1], id="7-0")


def take_from_another_chat(store):
    foreign = store.raw.xrange(store.key("chat:other"))
    store.rewrite("chat:main", lambda e: [e[0], foreign[1], *e[2:]])


def drop_content(store):
    store.rewrite("chat:main", lambda e: e[2][1].__delitem__(b"content"))


def renumber_the_last_link(store):
    store.rewrite("feed", lambda e: [*e[:-1], (b"50-0", e[-1][1])])


def swap_two_chats_in_the_feed(store):
    store.rewrite("feed", lambda e: [*e[:5], (e[5][0], e[6][1]), (e[6][0], e[5][1]), *e[7:]])


TAMPERING = {
    "an edited event": (edit(b"event", b"default", b"another"), 3),
    "edited content": (edit(b"content", b"hello", b"howdy"), 3),
    "removed content": (drop_content, 3),
    "two events swapped": (swap, 3),
    "an inserted event": (insert, 3),
    "an event added at the end": (append_a_copy, 7),
    "an event of another chat": (take_from_another_chat, 2),
    "a removed event": (lambda store: store.raw.xdel(store.key("chat:main"), "4-0"), 4),
    "a removed first event": (lambda store: store.raw.xdel(store.key("chat:main"), "1-0"), 1),
    "a removed last event": (lambda store: store.raw.xdel(store.key("chat:main"), "6-0"), 6),
    "a tail cut off": (lambda store: store.rewrite("chat:main", lambda entries: entries[:4]), 5),
    "a deleted stream": (lambda store: store.raw.delete(store.key("chat:main")), 1),
    "a link removed from the feed": (lambda store: store.raw.xdel(store.key("feed"), "4-0"), 4),
    "a link repeated": (lambda store: store.raw.xadd(store.key("feed"), {"stream": "chat:main", "seq": 2}), 2),
    "a link to nothing": (lambda store: store.raw.xadd(store.key("feed"), {"stream": "chat:main", "seq": 9}), 9),
}


@pytest.fixture
async def written(store):
    runtime = store.process()
    for stream in (MAIN,) * 5 + (OTHER,):
        await say(runtime, stream=stream)
    await runtime.journal.flush()
    assert (await verify(store.process())).ok
    return store


@pytest.mark.parametrize("name", TAMPERING)
async def test_tampering_is_named_and_stops_its_chat_alone_until_the_loss_is_accepted(written, name):
    tamper, first_bad = TAMPERING[name]
    warm = written.processes[0]
    tamper(written)

    verdict = await verify(written.process())
    assert not verdict.ok
    assert verdict.findings[0].event == f"chat:main/{first_bad}"
    for runtime in (warm, written.process()):
        with pytest.raises(Damaged):
            await say(runtime)
        await say(runtime, stream=OTHER)

    assert await accept_loss(written.process())
    for runtime in (warm, written.process()):
        await say(runtime)
    verdict = await verify(written.process())
    assert verdict.ok, verdict.findings
    assert verdict.accepted_losses


@pytest.mark.parametrize(
    ("tamper", "named"),
    [(swap_two_chats_in_the_feed, {"chat:main/6", "chat:other/1"}), (renumber_the_last_link, {"chat:other/2"})],
)
async def test_a_feed_in_another_order_is_named_and_not_archived_until_that_is_accepted(written, tamper, named):
    tamper(written)

    with pytest.raises(Damaged, match="moved"):
        await Mover(written.process().journal).archive(everything=True)
    assert {finding.event for finding in (await verify(written.process())).findings} == named

    await accept_loss(written.process())
    assert await Mover(written.process().journal).archive(everything=True)
    assert (await verify(written.process())).ok


async def test_a_forgery_with_a_wild_number_is_the_event_that_is_named(written):
    forged = written.raw.xadd(written.key("chat:main"), {"event": "{}"}).decode().partition("-")[0]

    assert (await verify(written.process())).findings[0].event == f"chat:main/{forged}"
    await accept_loss(written.process())
    assert await say(written.process()) == int(forged) + 2
    assert (await verify(written.process())).ok


async def test_an_accepted_loss_does_not_cover_later_tampering(written):
    written.raw.xdel(written.key("chat:main"), "4-0")
    await accept_loss(written.process())
    written.raw.xdel(written.key("chat:main"), "2-0")

    assert [finding.event for finding in (await verify(written.process())).findings] == ["chat:main/2"]


async def test_putting_the_data_back_lets_the_chat_go_on(written):
    entries = written.raw.xrange(written.key("chat:main"))
    written.raw.xdel(written.key("chat:main"), "4-0")
    assert not (await verify(written.process())).ok

    written.rewrite("chat:main", lambda _: entries)

    assert (await verify(written.process())).ok
    assert await say(written.process()) == 7


async def test_a_changed_blob_is_found(store):
    await ask(runtime := store.process())
    next(path for path in (store.workspace.state / "blobs").rglob("*") if path.is_file()).write_text("other")

    assert [finding.event for finding in (await verify(runtime)).findings] == ["chat:main/5"]


async def test_a_forged_cached_state_is_not_believed(store):
    await ask(runtime := store.process())
    for _ in range(64):
        await say(runtime)
    cached = store.raw.get(store.key("state:chat:main"))
    assert b'"pending"' in cached
    store.raw.set(store.key("state:chat:main"), cached.replace(b'"pending"', b'"approved"'))

    assert (await store.process().journal.state(MAIN)).requests["AAAAAA"].status == "pending"


async def test_an_answer_is_checkpointed_at_once_so_it_cannot_be_taken_back(store):
    await ask(store.process())
    await approve(store.process())
    store.rewrite("chat:main", lambda entries: entries[:-1])

    with pytest.raises(Damaged, match="missing from the end"):
        await store.process().journal.state(MAIN)


async def test_a_stream_that_is_deleted_before_its_first_checkpoint_is_missed_by_the_process_that_wrote_it(store):
    await say(runtime := store.process())
    store.raw.delete(store.key("chat:main"), store.key("feed"))
    assert runtime.journal.checkpoints.all() == {}

    assert [(found.stream, found.first, found.last) for found in (await verify(runtime)).findings] == [
        ("chat:main", 1, 2)
    ]


@pytest.mark.parametrize("messages_between", [0, 2])
async def test_a_claim_that_is_taken_back_lets_no_second_worker_past_the_checkpoint(store, messages_between):
    first, second = store.process(), store.process()
    await ask(first)
    await approve(second)
    await first.journal.checkpoint_now(MAIN.name, (await claim(first)).head)
    store.rewrite("chat:main", lambda entries: entries[:-1])
    for _ in range(messages_between):
        await say(second)
    again = await claim(second)
    assert again.state.requests["AAAAAA"].worker == second.worker

    with pytest.raises(Damaged):
        await second.journal.checkpoint_now(MAIN.name, again.head)


async def test_an_event_whose_loss_is_accepted_is_lost_even_to_the_process_that_has_just_written_it(store):
    runtime = store.process()
    lost, _ = await say(runtime), await say(runtime)
    store.raw.xdel(store.key("chat:main"), f"{lost}-0")

    await accept_loss(runtime)

    with pytest.raises(Lost):
        await runtime.log.entry(MAIN.name, lost)


async def test_accepting_a_loss_cancels_an_approval_whose_claim_was_lost(store):
    await ask(runtime := store.process())
    await approve(runtime)
    await runtime.journal.checkpoint_now(MAIN.name, (await claim(runtime)).head)
    store.rewrite("chat:main", lambda entries: entries[:-1])

    await accept_loss(store.process())

    state = (await claim(store.process())).state
    assert state.request("AAAAAA").status == "cancelled"
    assert not state.running


async def test_a_lost_approval_that_is_put_back_after_the_acceptance_never_runs(store):
    await ask(runtime := store.process())
    await approve(runtime)
    approved = store.raw.xrange(store.key("chat:main"))
    await runtime.journal.checkpoint_now(MAIN.name, (await claim(runtime)).head)
    store.raw.delete(store.key("chat:main"))
    await accept_loss(store.process())
    store.rewrite("chat:main", lambda entries: approved + entries)
    store.raw.delete(store.key("state:chat:main"))

    later = store.process()
    assert isinstance((await later.log.entry(MAIN.name, 8)).record.event, LossAccepted)
    assert (await claim(later)).state.request("AAAAAA").status == "cancelled"


async def test_an_event_of_a_newer_version_cannot_be_accepted_as_lost(written):
    runtime = written.process()
    previous = written.raw.xrange(written.key("chat:main"))[-1][1][b"seal"]
    event = b'{"v":1,"time":0,"actor":{"kind":"user","door":"cli"},"event":{"type":"NotYetInvented"}}'
    seal = runtime.log.sealer.seal(previous, MAIN.name, 7, event)
    written.raw.xadd(written.key("chat:main"), {"event": event, "previous": previous, "seal": seal}, id="7-0")

    with pytest.raises(Refused, match="upgrade this one"):
        await accept_loss(runtime)
    assert written.raw.xlen(written.key("chat:main")) == 7
