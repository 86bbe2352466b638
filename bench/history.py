"""Giving a workspace a long past: real, sealed turns, appended many at a time."""

import asyncio
import sys

import click

from clawmini.config.workspace import Workspace
from clawmini.core import chats, turns
from clawmini.core.content import Message, Output, TurnResult
from clawmini.core.decision import Decision
from clawmini.core.events import Actor, MessageReceived
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service.runtime import Runtime
from clawmini.store.connection import Connection
from clawmini.store.identity import load_identity
from clawmini.store.private_redis import PrivateRedis

_TURNS_AT_ONCE = 250
_EVENTS_IN_A_TURN = 4


def _many_turns(chat: Decision[Chat]) -> None:
    chats.create(chat)
    result = TurnResult(Output("hello\n", 6), reply="hello", command="echo", directory="echo")
    for _ in range(_TURNS_AT_ONCE):
        message = chat.emit(MessageReceived("echo", "default"), Message("hello"))
        turns.enqueue(chat, message, "echo", "default")
        turns.start(chat, message, "bench", "echo", "none")
        turns.end(chat, message, "bench", "succeeded", result, 0)


async def _fill(workspace: Workspace, chat_id: str, events: int) -> None:
    identity = load_identity(workspace)
    runtime = Runtime(workspace, identity, Connection.to(PrivateRedis(workspace).url, identity.id), "bench")
    batches = range(events // (_TURNS_AT_ONCE * _EVENTS_IN_A_TURN))
    with click.progressbar(batches, label=f"Storing {events:,} events", file=sys.stderr) as bar:
        for _ in bar:
            await runtime.journal.decide(chat_stream(chat_id), Actor("user", "cli"), _many_turns)
    await runtime.journal.flush()
    await runtime.redis.close()


def fill(workspace: Workspace, chat_id: str, events: int) -> None:
    asyncio.run(_fill(workspace, chat_id, events))
