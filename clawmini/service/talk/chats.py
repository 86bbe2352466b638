"""Listing, making and deleting chats. A chat is known if it has a folder of settings, or lives in the log."""

import contextlib

import msgspec

from clawmini.config import chat_files
from clawmini.config.agents import DEFAULT
from clawmini.core import chats, grants
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged, NotFound, SettingsError
from clawmini.core.events import Actor, SessionLinked
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service.runtime import Runtime
from clawmini.service.times import timestamp
from clawmini.store.views import ChatSummary


class ChatInfo(msgspec.Struct, rename="camel"):
    id: str
    agent: str | None
    is_default: bool
    messages: int
    last_message_at: str | None


async def known(runtime: Runtime) -> dict[str, ChatSummary]:
    """Every chat, in the order of the ids. Unlike `listing`, this reads no chat's settings."""
    await runtime.views.catch_up()
    summaries, unused = await runtime.views.chats(), ChatSummary(0)
    ids = {runtime.settings.current().default_chat, *summaries, *chat_files.chat_ids(runtime.workspace)}
    return {chat_id: summaries.get(chat_id, unused) for chat_id in sorted(ids)}


def described(runtime: Runtime, some: dict[str, ChatSummary]) -> list[ChatInfo]:
    default, found = runtime.settings.current().default_chat, []
    for chat_id, summary in some.items():
        try:
            agent = runtime.settings.chat(chat_id).agent
        except SettingsError:
            agent = None
        last = timestamp(summary.last_message_at) if summary.last_message_at else None
        found.append(ChatInfo(chat_id, agent, chat_id == default, summary.messages, last))
    return found


async def listing(runtime: Runtime) -> list[ChatInfo]:
    return described(runtime, await known(runtime))


async def require(runtime: Runtime, chat_id: str) -> None:
    if runtime.workspace.chat_file(chat_id).parent.is_dir():
        return
    if chat_id in (DEFAULT, runtime.settings.current().default_chat):
        return
    if not (await runtime.journal.state(chat_stream(chat_id))).exists:
        raise NotFound(f"There is no chat {chat_id!r}. Choose one that there is (`clawmini chats list`).")


async def create(runtime: Runtime, actor: Actor, chat_id: str, agent: str | None) -> None:
    runtime.workspace.chat_file(chat_id)
    if agent:
        runtime.settings.current().agent(agent)
    await runtime.journal.decide(chat_stream(chat_id), actor, chats.create)
    chat_files.add(runtime.workspace, chat_id, agent)


async def forget_sessions(runtime: Runtime, actor: Actor, agent_id: str) -> None:
    """Unlink the agent's sessions and end its grants in every chat, so that a later namesake inherits neither."""

    def unlink(chat: Decision[Chat]) -> None:
        for link in chat.state.links.values():
            if link.agent == agent_id:
                chat.emit(SessionLinked(agent_id, link.session, "", link.driver))
        for granted in grants.all_in(chat.state, chat.now):
            if granted.agent == agent_id:
                chat.emit(granted.ending)

    await runtime.views.catch_up()
    for chat_id in await runtime.views.chats():
        with contextlib.suppress(Damaged):
            await runtime.journal.decide(chat_stream(chat_id), actor, unlink)


async def delete(runtime: Runtime, actor: Actor, chat_id: str) -> None:
    runtime.workspace.chat_file(chat_id)
    await runtime.journal.decide(chat_stream(chat_id), actor, chats.delete)
    chat_files.remove(runtime.workspace, chat_id)
