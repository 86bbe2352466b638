"""The end of a session that the user has left: a last turn that posts nothing, and a summary for the next session.

Some agents run their message as a shell command. So only one that holds a conversation gets either text, and each
line of them is a comment to a shell.
"""

import contextlib
import uuid

from clawmini.config.session_timeout import SessionTimeout
from clawmini.core import events as e
from clawmini.core import limits, text
from clawmini.core.content import Message, TurnResult
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused
from clawmini.core.state import Chat, Turn
from clawmini.core.streams import chat_stream
from clawmini.core.timetable import Handover, Spoken
from clawmini.service.runtime import Runtime
from clawmini.service.talk import transcript
from clawmini.service.talk.prompts import Prompt

_CLOSING = """\
# This session is over, because the user has been away for a while. They will not see your answer.
# If you keep notes or memory files, store what matters in them now. Send no message and file no request.
# Then answer with a summary for the next session, in at most 150 words: what was discussed, decided and left open."""
_HEADING = "For context only, and no message from the user. The last session timed out, and this is how it stood:"
_LINES_QUOTED = 4
_LINES_SEARCHED = 100


def deadline(chat: Chat, spoken: Spoken, timeout: SessionTimeout) -> int | None:
    """A turn that waits for the morning keeps no session alive, or its grants would last all night."""
    busy = (turn.session for turn in chat.turns.values() if turn.worker or not turn.is_put_off)
    if timeout.seconds is None or spoken.session in busy:
        return None
    return spoken.at + round(1000 * timeout.seconds)


async def end_overdue(runtime: Runtime, chat_id: str, timeout: SessionTimeout) -> None:
    def rule(chat: Decision[Chat]) -> None:
        for spoken in chat.state.timetable.spoken.values():
            if (end := deadline(chat.state, spoken, timeout)) and end <= chat.now:
                _end(chat, spoken.agent, spoken.session, timeout.prompt)

    await runtime.journal.decide(chat_stream(chat_id), runtime.actor, rule)


def _end(chat: Decision[Chat], agent: str, session: str, own_prompt: str | None) -> None:
    converses = any((link.agent, link.session) == (agent, session) for link in chat.state.links.values())
    successor = str(uuid.uuid4()) if chat.state.session_of(agent) == session else None
    # With no session to hear the summary, the last turn is still the agent's chance to take notes.
    prompt = (_CLOSING if converses else "") if own_prompt is None else own_prompt.strip()
    heir = successor if converses or prompt else None
    content = Message(prompt, env={"__SESSION_TIMEOUT__": "true"}) if prompt else None
    ended = chat.emit(e.SessionTimedOut(agent, session, heir), content)
    if successor:
        chat.emit(e.SessionStarted(agent, successor), cause=ended)
    if prompt:
        chat.emit(e.TurnQueued(ended, agent, session, "job", (ended,), routine=e.CLOSING), cause=ended)


async def _summary(runtime: Runtime, chat_id: str, handover: Handover) -> str:
    """The agent's own, or else the last things that were said: its last turn may have failed, or still run."""
    if handover.summary:
        result = await runtime.log.content_at(chat_stream(chat_id).name, handover.summary, TurnResult)
        if reply := result.reply.replace(transcript.NO_REPLY, "").strip():
            return reply
    lines = await transcript.tail(runtime, chat_id, _LINES_SEARCHED, str(handover.timed_out), None)
    said = [line for line in lines if line["role"] in ("user", "agent") and line.get("sessionId") == handover.session]
    room = limits.SESSION_SUMMARY_CHARACTERS // _LINES_QUOTED - len("agent: \n")
    # Each stays on one line, so that no reply can go on as the user.
    quoted = ((line["role"], " ".join(line["content"].split())) for line in said[-_LINES_QUOTED:])
    return "\n".join(f"{role}: {text.shorten(words, room)}" for role, words in quoted)


async def with_summary(runtime: Runtime, chat_id: str, chat: Chat, turn: Turn, prompt: Prompt) -> Prompt:
    """The prompt, after a summary of the session before if this one has not had that yet."""
    handover = chat.timetable.handovers.get(turn.agent)
    # A summary is an agent's text, which must not steer a turn that runs outside the sandbox.
    if handover is None or handover.heir != turn.session or not turn.converses or chat.lifts_sandbox_for(turn):
        return prompt
    summary = ""
    with contextlib.suppress(Refused):  # It may have been erased, and the turn can do without it.
        summary = text.shorten(await _summary(runtime, chat_id, handover), limits.SESSION_SUMMARY_CHARACTERS)
    if not summary:
        return prompt
    comments = text.as_comments(f"{_HEADING}\n{summary}")
    return prompt._replace(text=f"{comments}\n\n{prompt.text}")
