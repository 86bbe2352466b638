"""Opening a request of any kind, exactly once."""

import secrets
from collections.abc import Awaitable, Callable

import msgspec
import structlog

from clawmini.core import requests
from clawmini.core.content import Content
from clawmini.core.decision import Decision
from clawmini.core.events import Actor, RequestOpened
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service import once
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.store.journal import Transaction
from clawmini.store.log import RequestIdTaken

logger = structlog.get_logger()


def store_rules(runtime: Runtime, rules: object) -> str:
    """Keep the rules behind a decision as a blob, and give its digest. They must hold no secret. This blocks."""
    return runtime.blobs.put(msgspec.json.encode(rules, order="sorted"))


def new_id() -> str:
    return "".join(secrets.choice(requests.ID_ALPHABET) for _ in range(requests.ID_LENGTH))


async def file(
    runtime: Runtime,
    actor: Actor,
    chat_id: str,
    draft: Callable[[str, Chat], RequestOpened | None],
    pinned: Content | None = None,
    first: Callable[[Decision[Chat]], Awaitable[None]] | None = None,
) -> RequestOpened | None:
    """`draft` gets a fresh id and the chat, and gives the event, or None if there is nothing to ask after all.

    What `first` emits is stored together with the request, or not at all.
    """

    async def plan(chat: Decision[Chat], _: Transaction) -> RequestOpened | None:
        if first:
            await first(chat)
        request_id = new_id()
        if chat.state.request(request_id):
            raise RequestIdTaken
        if event := draft(request_id, chat.state):
            requests.file(chat, event, pinned)
        return event

    deciding = once.transacting(runtime.journal, chat_stream(chat_id), actor, plan)
    while True:
        try:
            event = await runs.persistently(deciding)
        except RequestIdTaken:
            continue
        if event:
            logger.info("request_opened", chat=chat_id, turn=event.turn, request=event.request, name=event.name)
        return event
