"""What follows from a job that has fired. The night is from 22:00 to 07:00."""

import pytest

from clawmini.config.session_timeout import SessionTimeout
from clawmini.core import events as e
from clawmini.core import subagents, turns
from clawmini.core.content import Message, TurnResult
from clawmini.core.streams import directory_stream
from clawmini.core.timetable import Spoken
from clawmini.service.running.turns import _Cast, _claim
from clawmini.service.scheduling import quiet_hours, session_timeout
from clawmini.service.talk import activity
from tests.jobs.conftest import STREAM
from tests.jobs.test_firing import write

NIGHT, MORNING = "2026-06-02T00:00Z", "2026-06-02T07:00Z"


async def fired(world, at="21:59", **job):
    world.configure(timezone="UTC", quietHours="22:00-07:00")
    world.at("2026-06-01T20:00Z")
    await world.add("job", **(job or {"at": at}))
    scheduler = world.start()
    world.at(f"2026-06-01T{at}Z")
    await scheduler.tick()
    return (await world.state()).timetable.jobs["job"].fired


async def starts(world, turn):
    settings = world.runtime.settings.current()
    cast = _Cast(settings.agent("default"), settings.manifest.outfit("default", "job"))
    return (await _claim(world.runtime, "default", turn, cast)).turns[turn].worker is not None


async def end(world, turn):
    await world.decide(
        lambda chat: turns.end(chat, turn, world.runtime.worker, "succeeded", TurnResult(reply="Done.")),
        world.runtime.actor,
    )


async def reply_waits(world, turn):
    def say(chat):
        return chat.emit(e.AgentReplied(turn, "default"), Message("News."), cause=turn)

    return await quiet_hours.hold_back(world.runtime, STREAM.name, await world.decide(say, world.runtime.actor))


async def newest(world):
    return (await world.state()).queued[-1].id


async def test_a_turn_that_has_not_started_waits_for_the_morning_and_the_users_go_past_it(world):
    job = await fired(world)
    world.at(NIGHT)
    await write(world)
    message = await newest(world)

    assert [await starts(world, turn) for turn in (job, job, message)] == [False, False, True]
    assert not await reply_waits(world, message)
    await write(world)
    assert [turn.source for turn in turns.waiting_behind(await world.state(), message)] == ["user"]
    world.at(MORNING)
    assert not await starts(world, job)
    await end(world, message)
    assert await starts(world, job)
    assert await world.events(e.TurnHeld) == [e.TurnHeld(job, "quiet")]


async def test_a_turn_that_waits_for_the_morning_keeps_no_session_alive(world):
    job = await fired(world)
    chat = await world.state()
    spoken, timeout = Spoken("default", chat.turns[job].session, 0), SessionTimeout(3600, None)
    assert session_timeout.deadline(chat, spoken, timeout) is None

    world.at(NIGHT)
    assert not await starts(world, job)
    assert session_timeout.deadline(await world.state(), spoken, timeout) == 3_600_000
    assert (await activity.now(world.runtime, "default"))["putOff"] == [str(job)]
    world.at(MORNING)
    assert await starts(world, job)
    assert session_timeout.deadline(await world.state(), spoken, timeout) is None


async def test_a_job_that_a_budget_holds_does_not_start_at_midnight(world):
    job = await fired(world)
    world.configure(
        timezone="UTC",
        quietHours="22:00-07:00",
        defaultAgent={"commands": {"new": "cat"}, "budget": {"turnsPerDay": 2}},
    )
    charge = e.BudgetCharged("default", "2026-06-01", "other", 1, e.Amounts(turns=2))
    await world.runtime.journal.decide(
        directory_stream("default"), world.runtime.actor, lambda spent: spent.emit(charge)
    )
    await write(world)
    message = await newest(world)
    assert not await starts(world, job)

    world.at(NIGHT)
    assert [await starts(world, turn) for turn in (job, message)] == [False, True]
    await end(world, message)
    world.at(MORNING)

    assert await starts(world, job)
    assert [held.reason for held in await world.events(e.TurnHeld) if held.turn == job] == ["budget", "quiet"]


@pytest.mark.parametrize(
    ("job", "now", "is_let"),
    [
        ({"cron": "0 23 * * *"}, NIGHT, True),
        ({"cron": "0 23 * * *"}, "2026-06-02T22:00Z", False),
        ({}, NIGHT, True),
    ],
)
async def test_a_job_that_was_set_for_the_night_may_be_late_within_it(world, job, now, is_let):
    turn = await fired(world, "23:00", **job)
    world.at(now)

    assert await starts(world, turn) == is_let


async def test_a_run_by_hand_and_a_retry_are_the_users(world):
    job = await fired(world, "21:00", every="1h")
    assert await starts(world, job)
    world.at(NIGHT)
    await world.decide(lambda chat: turns.end(chat, job, world.runtime.worker, "failed", TurnResult()))
    await world.decide(lambda chat: turns.retry(chat, chat.emit(e.MessageReceived("default", "default"), Message("x"))))
    retry = await newest(world)

    assert await starts(world, retry)
    await end(world, retry)
    assert await starts(world, int((await world.jobs.run("job"))["turnId"]))


async def test_a_jobs_subagent_works_on_and_its_result_waits(world):
    job = await fired(world)
    assert await starts(world, job)
    world.at(NIGHT)

    def spawn(chat):
        caller = chat.state.turns[job]
        subagents.prompt(
            chat, caller, subagents.spawn(chat, caller, "sub", "default", "own"), Message("go"), waits=False
        )

    await world.decide(spawn, e.Actor("agent", "lite", "default"))
    await end(world, job)
    child = await newest(world)
    assert await starts(world, child)
    await end(world, child)

    assert not await starts(world, await newest(world))


async def test_a_running_job_is_held_back_until_it_takes_over_a_message_of_the_users(world):
    job = await fired(world)
    assert await starts(world, job)
    assert not await reply_waits(world, job)
    world.at(NIGHT)
    await write(world)
    message = await newest(world)
    assert await reply_waits(world, job)

    await world.decide(lambda chat: turns.deliver(chat, message, job), world.runtime.actor)

    assert not await reply_waits(world, job)


async def test_a_message_that_a_job_has_interrupted_is_still_the_users(world):
    await write(world)
    job = await fired(world, "21:00", every="1h", action="interrupt")
    world.at(NIGHT)

    assert (await reply_waits(world, job), await reply_waits(world, await newest(world))) == (True, False)
