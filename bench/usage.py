"""`usage` for the same busy week, with a year of usage before it and with none."""

import asyncio
import functools
import sys
from collections.abc import Iterator

import click

from bench.measurements import Row, ratio
from bench.rig import CLAWMINI, ECHO, medians, process, running
from clawmini.config.workspace import Workspace
from clawmini.core import chats, turns
from clawmini.core.content import Message, TurnResult
from clawmini.core.decision import Decision
from clawmini.core.events import Actor, MessageReceived, Usage, UsageRecorded
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service.runtime import Runtime, wall_clock
from clawmini.store.connection import Connection
from clawmini.store.identity import load_identity
from clawmini.store.private_redis import PrivateRedis

_HOUR_MS = 3600 * 1000
_TURNS_AN_HOUR = 4
_DAYS = 365


def _an_hour(chat: Decision[Chat]) -> None:
    chats.create(chat)
    for number in range(_TURNS_AN_HOUR):
        turn = chat.emit(MessageReceived("echo", "default"), Message("hello"))
        turns.enqueue(chat, turn, "echo", "default")
        turns.start(chat, turn, "bench", "echo", "none")
        chat.emit(UsageRecorded(turn, "echo", "default", "claude", f"model-{number % 2}", Usage(9000, 300, 8000, 0.02)))
        turns.end(chat, turn, "bench", "succeeded", TurnResult(reply="hello"), 0)


async def _fill(workspace: Workspace, days: int, end: int) -> None:
    identity, now = load_identity(workspace), end
    redis = Connection.to(PrivateRedis(workspace).url, identity.id)
    runtime = Runtime(workspace, identity, redis, "bench", lambda: now)
    with click.progressbar(range(days * 24, 0, -1), label=f"Storing {days} days", file=sys.stderr) as hours:
        for back in hours:
            now = end - back * _HOUR_MS
            await runtime.journal.decide(chat_stream("echo"), Actor("user", "cli"), _an_hour)
    await runtime.journal.flush()
    await redis.close()


def long_past() -> Iterator[Row]:
    with running("none", {"echo": ECHO}) as old, running("none", {"echo": ECHO}) as new:
        end = wall_clock()
        for rig, days in ((old, _DAYS), (new, 7)):
            asyncio.run(_fill(rig.workspace, days, end))
            rig.run("audit", "archive")  # Else the server would move this backlog while it is timed.
        calls = [functools.partial(rig.connect().call, "GET", "/api/usage") for rig in (old, new)]
        assert calls[0]()["total"] == calls[1]()["total"]
        commands = [process(CLAWMINI, "usage", env=rig.env) for rig in (old, new)]
        times = {"GET /api/usage": medians(*calls, rounds=20, block=5), "clawmini usage": medians(*commands, rounds=15)}
    for what, (figure, baseline) in times.items():
        yield ratio(f"{what} after a year", figure, "a week", baseline, 1.2)
