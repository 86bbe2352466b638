"""Which observations a routine hands over, with a scheduler in this process."""

from pathlib import Path

import pytest

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.content import Observation, Text
from clawmini.core.streams import OBSERVATIONS
from clawmini.service.observing import observers
from clawmini.service.scheduling import routine_admin
from tests.jobs.conftest import STREAM, USER, redis_url, world

__all__ = ["redis_url", "world"]


async def observe(world, observer, kind, summary):
    await world.runtime.journal.decide(
        OBSERVATIONS, USER, lambda stream: stream.emit(e.Observed(observer, kind), Observation(summary))
    )


async def prompts(world):
    log = world.runtime.log
    fired = [entry async for entry in log.backwards(STREAM.name) if isinstance(entry.record.event, e.JobFired)]
    return [log.content(entry, Text).text for entry in reversed(fired)]


async def new(world):
    return [seen.summary for seen in await observers.observations(world.runtime, 20, only_new=True)]


async def test_two_routines_in_one_slot_hand_a_batch_over_once(world):
    await routine_admin.enable(world.runtime, USER, "morning", "default", "13:00")
    await routine_admin.enable(world.runtime, USER, "hourly", "default")
    await observe(world, "site", "git", "A commit")
    scheduler = world.start()

    world.at("2026-06-01T13:00:00Z")
    await scheduler.tick()

    [briefing] = await prompts(world)
    assert "A commit" in briefing
    assert await world.misses("hourly") == [(1, "idle")]
    assert await new(world) == []


async def test_a_routine_that_cannot_fire_hands_nothing_over(world):
    enabled = await routine_admin.enable(world.runtime, USER, "morning", "default", "13:00")
    Path(enabled["promptFile"]).write_bytes(b"x" * (limits.JOB_BYTES + 1))
    await observe(world, "site", "git", "A commit")
    scheduler = world.start()

    world.at("2026-06-01T13:00:00Z")
    await scheduler.tick()

    assert await world.events(e.JobPaused) == [e.JobPaused("morning", "failing")]
    assert await new(world) == ["A commit"]


@pytest.mark.parametrize("routine", ["hourly", "morning"])
async def test_what_the_agent_may_not_read_stays_new_until_it_may(world, routine):
    await routine_admin.enable(world.runtime, USER, routine, "default")
    await observe(world, "post", "mail", "A letter")
    await observe(world, "site", "git", "A commit")

    await world.jobs.run(routine)
    await world.finish()
    assert await new(world) == ["A letter"]

    world.configure(readGrants={"default": ["post"]})
    await world.jobs.run(routine)
    without, granted = await prompts(world)
    assert ("A commit" in without, "A letter" in without, "A letter" in granted) == (True, False, True)
    assert await new(world) == []
