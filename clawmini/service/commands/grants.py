"""/grants: all that the user has granted in a chat, and taking it back."""

from typing import NamedTuple

from clawmini.config import access_edits, documents
from clawmini.config.agents import Agent
from clawmini.core import events as e
from clawmini.core import grants, text
from clawmini.core.decision import Decision
from clawmini.core.errors import NotFound
from clawmini.core.state import EVERY_SESSION, Chat
from clawmini.core.streams import chat_stream
from clawmini.service.approvals.kinds import kind_of, pinned_at
from clawmini.service.commands import Call, Handling, saying
from clawmini.service.runtime import Runtime
from clawmini.service.talk import outcomes

_USAGE = """\
/grants               List what has been granted
/grants revoke NAME   Take one back, by the name that the list gives
/grants revoke all    Take back all that was granted in this chat. The settings stay"""
_SWITCHES = {grants.SANDBOX_OFF: "runs with no sandbox", grants.BROWSER: "may drive a browser"}
_WORDS_CHARACTERS = 200


async def _right(runtime: Runtime, stream: str, granted: grants.Granted) -> str:
    if granted.grant is None:
        return _SWITCHES.get(granted.name, "may reach it")
    if granted.name != granted.grant.request:
        return "may read it"
    try:
        filed = (await runtime.log.entry(stream, granted.grant.opened)).record.event
        assert isinstance(filed, e.RequestOpened)
        words = kind_of(filed.kind).words(filed, await pinned_at(runtime, stream, filed, granted.grant.opened))
    except NotFound:
        return "may do what that request asked"
    return f"may run {text.shorten(text.visible(' '.join(words)), _WORDS_CHARACTERS)}"


class Listed(NamedTuple):
    """`name` is what revokes it."""

    name: str
    agent: str
    right: str
    lasting: str


async def granted_in(runtime: Runtime, chat_id: str) -> list[Listed]:
    stream, rows = chat_stream(chat_id), list[Listed]()
    chat = await runtime.journal.state(stream)
    for granted in grants.all_in(chat, runtime.clock()):
        if granted.grant and granted.session == EVERY_SESSION:
            lasting = outcomes.lasting(runtime, "timed", granted.grant.until)
        elif granted.session == chat.session_of(granted.agent):
            lasting = "for this session"
        else:
            lasting = f"in the session {text.visible(granted.session)}"
        rows.append(Listed(granted.name, granted.agent, await _right(runtime, stream.name, granted), lasting))
    return rows


async def _listing(runtime: Runtime, chat_id: str, agent: Agent) -> str:
    rows = [f"- {it.name}: {it.agent} {it.right}, {it.lasting}" for it in await granted_in(runtime, chat_id)]
    readable = runtime.settings.current().file.read_grants.get(agent.id, ())
    lasting_rows = [f"- read:{text.visible(name)}: {agent.id} may read it" for name in readable]
    lasting_rows += [f"- {name}: {agent.id} may reach it" for name in agent.access.domains]
    parts = (("Granted in this chat:", rows), ("Granted in the settings:", lasting_rows))
    lines = [line for heading, some in parts if some for line in (heading, *dict.fromkeys(some))]
    return "\n".join([*lines, "Take one back with /grants revoke NAME."]) if lines else "Nothing has been granted."


def take_from_the_settings(runtime: Runtime, agent: Agent, name: str) -> bool:
    """At once, and not after the answer is stored: a crash must not leave it granted."""
    workspace, readable = runtime.workspace, runtime.settings.current().file.read_grants.get(agent.id, [])
    kept = [resource for resource in readable if name not in (resource.lower(), f"read:{resource}".lower())]
    if kept != readable:
        documents.edit(workspace.settings_file, {("readGrants", agent.id): kept or documents.REMOVE})
    is_listed = name in agent.access.domains and name in access_edits.listed(workspace, agent.directory, "domain")
    if is_listed:
        access_edits.remove(workspace, agent.directory, "domain", [name])
    return is_listed or kept != readable


def _revoking(runtime: Runtime, agent: Agent, typed: str) -> Handling:
    name = typed.lower()
    was_a_setting = name != "all" and take_from_the_settings(runtime, agent, name)
    is_for_all = name in agent.access.domains and name in access_edits.listed(runtime.workspace, None, "domain")

    def decide(chat: Decision[Chat], message: int) -> str:
        found = grants.all_in(chat.state, chat.now)
        found = [it for it in found if name in ("all", it.name.lower(), it.name.lower().removeprefix("read:"))]
        for granted in found:
            chat.emit(granted.ending, cause=message)
        if is_for_all:
            return f"{name} is allowed for every agent. Use /sandbox global remove {name} for that."
        if found or was_a_setting:
            return f"Revoked {', '.join(dict.fromkeys(it.name for it in found)) or typed}."
        if name == "all":
            return "Nothing has been granted in this chat."
        return f"Nothing is granted by the name {text.quote(typed[:80])}. /grants lists the names."

    return Handling(decide)


async def handling(runtime: Runtime, call: Call) -> Handling:
    agent = runtime.settings.current().agent(call.agent_id)
    match call.words:
        case [] | ["list"]:
            return saying(await _listing(runtime, call.chat_id, agent))
        case ["revoke" | "remove", name]:
            return _revoking(runtime, agent, name)
    return saying(_USAGE)
