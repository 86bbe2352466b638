"""Which session each agent of a chat is in, and the ids that the agents' programs know their sessions by."""

import contextlib
import functools
import re
from pathlib import Path
from typing import Any

from clawmini.agents import plans
from clawmini.config import documents
from clawmini.config.agents import Agent
from clawmini.config.workspace import check_name
from clawmini.core import limits
from clawmini.core.bounded import with_newest
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused, Unavailable
from clawmini.core.events import ItemImported, SessionLinked, SessionStarted
from clawmini.core.state import Chat
from clawmini.service.importing import transcripts
from clawmini.service.importing.intake import Intake, without_path

_EARLIER_SESSIONS = limits.REMEMBERED_SESSIONS // 4
_SESSION_IN_A_LINE = re.compile(rb'"sessionId": ?"([\w.-]{1,64})"')
_EXTERNAL_ID = re.compile(r"[^\s\0-][^\0\n]{0,511}")


def _last_used(transcript: Path) -> list[str]:
    names: dict[str, None] = {}
    with contextlib.suppress(Refused), transcripts.opened(transcript) as file:
        while piece := file.readline(limits.MIB):
            if found := _SESSION_IN_A_LINE.search(piece):
                names = with_newest(names, found[1].decode(), None, _EARLIER_SESSIONS)
    return list(names)


def _external_id(path: Path) -> str | None:
    document = documents.read(path)
    env = document.data.get("env") if document else None
    found = env.get("SESSION_ID") if isinstance(env, dict) else None
    if found and not (isinstance(found, str) and _EXTERNAL_ID.fullmatch(found)):
        raise Refused("its SESSION_ID cannot be the id of a session.")
    return found or None


def _item(agent: str, session: str) -> ItemImported:
    return ItemImported("session", f"{agent}/{session}")


def _has_moved_on(chat: Chat, agent: str) -> bool:
    """Whether the agent is in a conversation that began here. That is newer than anything in the old files."""
    current = chat.session_of(agent)
    is_linked = any((link.agent, link.session) == (agent, current) for link in chat.links.values())
    return (agent in chat.sessions or is_linked) and not chat.imported.has(_item(agent, current))


async def _import_for(intake: Intake, chat_id: str, agent: Agent, current: str, earlier: list[str]) -> None:
    has_moved_on = _has_moved_on(state := await intake.state(chat_id), agent.id)
    plan = next(plans.distinct(agent.file))
    driver = "" if plan.commands.new else plan.driver or ""

    def take(session: str, external_id: str | None, chat: Decision[Chat], mark: int) -> None:
        if external_id and chat.state.link(agent.id, session, driver) is None:
            chat.emit(SessionLinked(agent.id, session, external_id, driver), cause=mark)
        if session == current and not has_moved_on and chat.state.session_of(agent.id) != current:
            chat.emit(SessionStarted(agent.id, current), cause=mark)

    for session in (*(name for name in earlier if name != current), current):
        path = intake.workspace.agents / agent.id / "sessions" / session / "settings.json"
        if has_moved_on and session == state.session_of(agent.id):
            continue
        try:
            external_id = _external_id(path)
            if external_id is None and (session != current or session == "default"):
                continue
            is_new = await intake.once(chat_id, _item(agent.id, session), functools.partial(take, session, external_id))
        except Unavailable:
            raise
        except Refused as refusal:
            intake.skip(path, without_path(refusal, path))
            continue
        intake.counts.sessions += is_new
        if is_new and has_moved_on and session == current:
            way_back = f"`clawmini messages send --chat {chat_id} --session {current}` reaches the old one."
            intake.counts.notes.append(f"The chat {chat_id} stays in its newer session. {way_back}")


async def import_sessions(intake: Intake, chat_id: str, written: Any, transcript: Path) -> None:
    """`written` is the chat's old `sessions`. A chat with no transcript has no session but those."""
    path, earlier = intake.workspace.chat_file(chat_id), _last_used(transcript)
    if not isinstance(written or {}, dict):
        intake.skip(path, "`sessions` is not an object that gives each agent's session.")
        written = {}
    own = {intake.runtime.settings.chat(chat_id).agent: "default"} if transcript.exists() else {}
    for agent_id, current in (own | (written or {})).items():
        try:
            agent = intake.settings.agent(agent_id)
            check_name("session id", current if isinstance(current, str) else "")
        except Refused as refusal:
            intake.skip(path, f"the session of the agent {agent_id[:80]!r} is left out. {refusal}")
        else:
            await _import_for(intake, chat_id, agent, current, [name for name in earlier if name[0] != "."])
