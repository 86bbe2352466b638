from clawmini.core import events as e
from clawmini.core import turns
from clawmini_workers import dispatcher
from clawmini_workers.dispatcher import Dispatcher
from tests.jobs.conftest import redis_url, world

__all__ = ["redis_url", "world"]


async def test_a_held_turn_is_sent_again_only_once_something_has_changed(world, monkeypatch):
    sent = []

    async def enqueue(_redis, jobs, _occasion):
        sent.extend(jobs)

    monkeypatch.setattr(dispatcher, "enqueue", enqueue)
    for pause in ("_SWEEP_SECONDS", "_SAVE_SECONDS"):
        monkeypatch.setattr(dispatcher, pause, 0.001)
    await world.add("report", every="1h")
    await world.jobs.run("report")
    sender = Dispatcher(world.runtime)

    async def sendings():
        sent.clear()
        for _ in range(4):
            await sender._step()
        return len(sent)

    assert await sendings() > 1
    await world.decide(lambda chat: chat.emit(e.TurnHeld(turns.startable(chat.state)[0].id)))
    assert await sendings() == 1
    assert await sendings() == 0
    world.now += 20_000
    assert await sendings() == 1
    world.configure(timezone="Europe/Berlin")
    world.runtime.settings.current()
    assert await sendings() == 1
