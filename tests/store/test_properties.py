"""Whatever the history: all ways to the views agree, and no stored byte can change unseen."""

import random
import shutil

import pytest

from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused
from clawmini.service.auditing import audit
from clawmini.store import snapshot
from clawmini.store.verification import Verification
from tests.store.histories import STREAMS, archive, happen, readings, shrink, views
from tests.store.story import say, verify

pytestmark = pytest.mark.parametrize("store", ["redis-server"], indirect=True)


async def restored(store, folder):
    """A new workspace on the same server, under another id, that goes on from the snapshot."""
    workspace = Workspace(folder.with_name("restored"))
    shutil.copytree(folder, workspace.state)
    identity = (store.workspace.state / "identity.json").read_text()
    (workspace.state / "identity.json").write_text(identity.replace(store.identity.id, store.identity.id[::-1]))
    return store.process(workspace)


@pytest.mark.parametrize("seed", range(4))
async def test_live_rebuilt_and_restored_views_are_equal_with_and_without_archiving(store, seed, monkeypatch, tmp_path):
    shrink(monkeypatch)
    runtime, chance = store.process(), random.Random(seed)

    async def meanwhile():
        if chance.random() < 0.4:
            await runtime.views.advance()
        if seed % 2 and chance.random() < 0.15:
            await archive(store.process(), everything=chance.random() < 0.5)

    await happen(runtime, chance, 70, meanwhile)
    live, read = await views(runtime), await readings(runtime)
    assert len(live[0]) > 10
    for stream in STREAMS:
        for request in (await runtime.journal.state(stream)).requests.values():
            assert request in live[0]
            assert (request.id in live[2]) == (request.status == "pending")
    await audit.rebuild(store.process(), lambda _: None)
    assert await views(store.process()) == live

    stored = {key: store.raw.dump(key) for key in store.raw.keys(store.key("*"))}
    copy = await snapshot.write(runtime.journal, tmp_path / "copy")
    assert {key: store.raw.dump(key) for key in store.raw.keys(store.key("*"))} == stored
    again = await restored(store, tmp_path / "copy")
    found = await snapshot.verify(tmp_path / "copy", store.identity.key, again.blobs)
    assert (found.flaws, found.events) == ([], read[0])
    assert await snapshot.adopt(again.journal) == copy.position == read[0]
    assert (await views(again), await readings(again)) == (live, read)
    await say(again, stream=STREAMS[0])
    assert (await verify(again)).ok
    with pytest.raises(Refused, match="already holds a log"):
        await snapshot.adopt(again.journal)

    await archive(runtime)
    await audit.rebuild(runtime, lambda _: None)
    assert await views(runtime) == live


def changed(data, chance, at=None):
    at = chance.randrange(len(data)) if at is None else at
    flipped = bytes([data[at] ^ 1 << chance.randrange(8)])
    return data[:at] + chance.choice([flipped, flipped, b"", flipped + data[at : at + 1]]) + data[at + 1 :]


async def test_any_single_change_to_stored_bytes_fails_verify(store, monkeypatch):
    shrink(monkeypatch)
    runtime, chance = store.process(), random.Random(5)
    await happen(runtime, chance, 30)
    await say(runtime, "long " * 10_000, STREAMS[0])
    await archive(runtime, everything=False)
    await happen(runtime, chance, 10)

    async def flaws():
        return (await Verification(runtime.journal, lambda _: None).run()).flaws

    files = sorted(store.workspace.state.glob("archive/*.gz"))
    blobs = sorted(store.workspace.state.glob("blobs/*/*"))
    header = [(files[0], at) for at in range(0, 130, 7)]
    for path, at in [*header, *((chance.choice(files), None) for _ in range(40)), *((path, None) for path in blobs)]:
        data = path.read_bytes()
        path.write_bytes(changed(data, chance, at))
        assert await flaws(), (path, at)
        path.write_bytes(data)

    for _ in range(50):
        name = chance.choice(["feed", *(stream.name for stream in STREAMS)])
        entries = store.raw.xrange(store.key(name))

        def tamper(entries):
            fields = chance.choice(entries)[1]
            field = chance.choice([name for name, value in fields.items() if value])
            if chance.random() < 0.8:
                fields[field] = changed(fields[field], chance)
            else:
                fields[changed(field, chance)] = fields.pop(field)

        store.rewrite(name, tamper)
        assert await flaws(), [entry for entry in store.raw.xrange(store.key(name)) if entry not in entries]
        store.rewrite(name, lambda _, entries=entries: entries)
    assert await flaws() == []


async def test_a_snapshot_is_refused_of_a_cut_log_and_fails_once_it_is_cut_itself(store, monkeypatch, tmp_path):
    shrink(monkeypatch)
    await happen(runtime := store.process(), random.Random(6), 30)
    await snapshot.write(runtime.journal, tmp_path / "copy")
    assert (await snapshot.verify(tmp_path / "copy", "another key", None)).flaws
    max((tmp_path / "copy/archive").iterdir()).unlink()
    assert (await snapshot.verify(tmp_path / "copy", store.identity.key, None)).flaws

    [(_, link)] = store.raw.xrevrange(store.key("feed"), count=1)
    for name in ("feed", link[b"stream"].decode()):
        store.rewrite(name, lambda entries: entries[:-1])
    with pytest.raises(Refused, match="missing from the end"):
        await snapshot.write(store.process().journal, tmp_path / "second")
