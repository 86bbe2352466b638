"""Ways in which schedulers have failed their users."""

import asyncio
import itertools

import pytest

from clawmini.core import events as e
from tests.jobs.conftest import instant


@pytest.mark.parametrize(
    ("fixed", "start", "end", "slot"),
    [
        ("30 1", "2026-11-01T00:00-04:00", "2026-11-01T04:00-05:00", "2026-11-01T01:30-04:00"),
        ("30 2", "2027-03-14T00:00-05:00", "2027-03-14T05:00-04:00", "2027-03-14T03:00-04:00"),
    ],
)
async def test_when_the_clocks_change_a_fixed_time_fires_once_and_a_rhythm_holds(world, fixed, start, end, slot):
    world.at(start)
    schedules = {
        "five": {"cron": f"{fixed} * * *"},
        "six": {"cron": f"0 {fixed} * * *"},
        "step": {"cron": "*/15 * * * *"},
        "interval": {"every": "15m"},
    }
    for name, schedule in schedules.items():
        await world.add(name, tz="America/New_York", **schedule)

    await world.run_until(end, world.start())

    assert await world.slots("five") == await world.slots("six") == [instant(slot)]
    rhythm = list(range(instant(start) + 900_000, instant(end) + 1, 900_000))
    assert await world.slots("step") == await world.slots("interval") == rhythm
    assert await world.misses() == []


async def test_a_job_keeps_its_own_zone_through_a_restart(world, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    world.configure()
    world.at("2026-06-01T20:45-03:00")
    await world.add("evening", cron="0 21 * * *", tz="America/Sao_Paulo")
    await world.run_until("2026-06-01T21:00-03:00", world.start())

    world.at("2026-06-02T22:00Z")
    restarted = world.start()
    await world.run_until("2026-06-02T20:45-03:00", restarted)
    assert await world.slots() == [instant("2026-06-01T21:00-03:00")]
    (job,) = await world.jobs.listing()
    assert (job["tz"], job["nextRun"]) == ("America/Sao_Paulo", "2026-06-02T21:00:00-03:00")

    await world.run_until("2026-06-02T21:00-03:00", restarted)
    assert (await world.slots())[1:] == [instant("2026-06-02T21:00-03:00")]


async def test_three_missed_slots_are_recorded_and_listing_moves_nothing(world):
    for rule in ("latest", "skip"):
        await world.add(rule, cron="0 9 * * *", catchUp=rule)
    world.at("2026-06-04T09:00:05Z")

    for _ in range(2):
        assert {job["nextRun"] for job in await world.jobs.listing()} == {"2026-06-02T09:00:00+00:00"}
    await world.start().tick()

    assert (await world.slots("latest"), await world.misses("latest")) == (
        [instant("2026-06-04T09:00Z")],
        [(2, "late")],
    )
    assert (await world.slots("skip"), await world.misses("skip")) == ([], [(3, "late")])
    assert [(job["nextRun"], job["lastResult"], job["missed"]) for job in await world.jobs.listing()] == [
        ("2026-06-05T09:00:00+00:00", "running", 2),
        ("2026-06-05T09:00:00+00:00", "missed", 3),
    ]


@pytest.mark.parametrize("lasts", [3, 0])
async def test_two_schedulers_start_each_slot_once_though_one_restarts(world, lasts):
    await world.add("busy", every="10s")
    schedulers, start, ticks = [world.start(), world.start()], world.now, range(1, 9)

    for tick, age in zip(ticks, itertools.cycle(range(lasts + 1))):
        world.now += 10_000
        if tick == 3:
            schedulers[0] = world.start()
        await asyncio.gather(*(scheduler.tick() for scheduler in schedulers))
        if age == lasts:
            await world.finish()

    started = [start + 10_000 * tick for tick in ticks[:: lasts + 1]]
    assert await world.slots() == started
    assert len(await world.events(e.TurnQueued)) == len(started)
    assert await world.misses() == [(1, "running")] * (len(ticks) - len(started))
