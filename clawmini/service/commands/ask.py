"""/ask and /implement."""

from clawmini.config.agents import Agent
from clawmini.core import ask_mode
from clawmini.core.decision import Decision
from clawmini.core.errors import Forbidden
from clawmini.core.restrictions import ASK
from clawmini.core.state import Chat
from clawmini.service.commands import Call, Handling, saying
from clawmini.service.running import placing
from clawmini.service.runtime import Runtime

_ON = "Ask mode is on: the agent can read and answer, and change nothing. /implement or /ask off ends it."
_OFF = "Ask mode is off: the agent can change things."
_USAGE = """\
/ask on|off|toggle|status   In ask mode the agent can read and answer, and change nothing
/ask PROMPT                 Flip the mode, and then send PROMPT
/implement [TEXT]           Leave ask mode, and have the agent carry out what was discussed"""


def switch(agent: Agent, chat: Decision[Chat], message: int, *, on: bool) -> str:
    """Where the mode cannot be kept to, it stays off, and the answer has the fix."""
    if not on:
        ask_mode.switch(chat, on=False, cause=message)
        is_unconfined = chat.state.grants_of(agent.id, chat.state.session_of(agent.id)).sandbox_is_off
        return _OFF + (" The sandbox is OFF again, until you send /sandbox on." if is_unconfined else "")
    try:
        placing.check_enforceable(agent, ASK)
    except Forbidden:
        return (
            f"Nothing was changed or sent. Ask mode needs a read-only directory, and {agent.id} runs in the "
            f"environment {agent.environment.name!r}, which cannot give it one. On the server, run "
            "`clawmini environments enable bubblewrap`."
        )
    ask_mode.switch(chat, on=True, cause=message)
    goes_on = any(not (turn.restrictions and turn.restrictions.read_only) for turn in chat.state.running)
    return _ON + (" A turn that is running can still change things, unless you /stop it." if goes_on else "")


async def handling(runtime: Runtime, call: Call) -> Handling:
    word = ask_mode.word_meant(call.argument)
    if call.argument and word != call.argument.lower().rstrip("."):
        return saying(f"Nothing was changed or sent. Did you mean /ask {word}?")
    if word == "help":
        return saying(_USAGE)
    if word == "status":
        return Handling(lambda chat, _: _ON if chat.state.ask_mode else f"{_OFF} /ask on keeps it to reading.")
    agent = runtime.settings.current().agent(call.agent_id)

    def decide(chat: Decision[Chat], message: int) -> str:
        return switch(agent, chat, message, on=not chat.state.ask_mode if word == "toggle" else word == "on")

    return Handling(decide)
