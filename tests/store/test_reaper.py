"""Silence, counted by ticks that the test gives."""

import asyncio
import os
import subprocess
from pathlib import Path

import pytest

from clawmini.core import limits
from clawmini.core.errors import Unavailable
from clawmini.service.running import runs
from clawmini.store.heartbeats import Heartbeat
from clawmini_workers.reaper import Reaper
from tests.store.story import MAIN, approve, ask, claim
from tests.support.processes import eventually

BEAT = Heartbeat("main", "turn", "2", "worker")


@pytest.fixture
async def runtime(store):
    await ask(found := store.process())
    return found


async def reaper_of(runtime):
    reaper = Reaper(runtime, {"main": await runtime.journal.state(MAIN)})
    await reaper.tick(1)
    return reaper


async def tick(reaper, seconds):
    for _ in range(seconds):
        await reaper.tick(1)


async def test_a_run_is_closed_after_twenty_silent_seconds_and_a_heartbeat_starts_them_again(runtime):
    reaper = await reaper_of(runtime)
    await tick(reaper, limits.SILENCE_SECONDS - 1)
    await runtime.heartbeats.beat(BEAT)
    await tick(reaper, limits.SILENCE_SECONDS)
    assert (await runtime.journal.state(MAIN)).running

    await tick(reaper, 1)

    assert (await runtime.journal.state(MAIN)).unfinished.id == 2


async def test_a_silent_action_ends_unknown(runtime):
    await approve(runtime)
    await claim(runtime)

    await tick(await reaper_of(runtime), limits.SILENCE_SECONDS)

    assert (await runtime.journal.state(MAIN)).request("AAAAAA").status == "unknown"


async def test_seconds_in_which_redis_takes_no_writes_do_not_count(runtime, monkeypatch):
    async def refuse():
        raise Unavailable("full")

    reaper = await reaper_of(runtime)
    with monkeypatch.context() as patch:
        patch.setattr(runtime.roster, "prove_writable", refuse)
        await tick(reaper, 3 * limits.SILENCE_SECONDS)
    await tick(reaper, limits.HEARTBEAT_SECONDS)

    assert (await runtime.journal.state(MAIN)).running


async def test_a_worker_that_has_lost_its_claim_is_told_to_stop(runtime):
    async with runs.claimed(runtime, BEAT, lambda chat: not chat.running) as stop:
        reaper = await reaper_of(runtime)
        assert not stop.done()
        while (await runtime.journal.state(MAIN)).running:
            await reaper.tick(limits.SILENCE_SECONDS)
        await asyncio.wait_for(stop, 30)


async def test_what_a_silent_worker_left_running_is_ended_with_its_run(runtime):
    await approve(runtime)
    runtime.worker = os.urandom(6).hex()
    await claim(runtime)
    with subprocess.Popen(["sleep", "100"], env={"CLAW_RUN": f"{runtime.worker}/run/"}) as left:
        eventually(Path(f"/proc/{left.pid}/environ").read_bytes)  # That is empty for a moment after its start.
        await tick(await reaper_of(runtime), limits.SILENCE_SECONDS)
        assert left.wait(30) == -9
