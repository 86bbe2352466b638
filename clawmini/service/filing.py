"""Opening a request of any kind, exactly once."""

import functools
import secrets
from collections.abc import Callable

import msgspec
import structlog

from clawmini.core import requests
from clawmini.core.content import Content
from clawmini.core.decision import Decision
from clawmini.core.events import Actor, RequestOpened
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service import runs
from clawmini.service.runtime import Runtime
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
) -> RequestOpened | None:
    """`draft` gets a fresh id and the chat, and gives the event, or None if there is nothing to ask after all."""

    def rule(request_id: str, chat: Decision[Chat]) -> RequestOpened | None:
        known = chat.state.request(request_id)
        if known and request_id in sent:  # The append landed, and only its answer was lost.
            return known.filed
        if known:
            raise RequestIdTaken
        if event := draft(request_id, chat.state):
            requests.file(chat, event, pinned)
            sent.add(request_id)
        return event

    sent: set[str] = set()
    while True:
        request_id = new_id()
        deciding = functools.partial(
            runtime.journal.decide, chat_stream(chat_id), actor, functools.partial(rule, request_id)
        )
        try:
            event = await runs.persistently(deciding)
        except RequestIdTaken:
            continue
        if event:
            logger.info("request_opened", chat=chat_id, turn=event.turn, request=request_id, name=event.name)
        return event
