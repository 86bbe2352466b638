"""/playwright."""

from clawmini.core import browsing
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused
from clawmini.core.state import Chat
from clawmini.service.commands import Call, Handling, saying
from clawmini.service.running.browsing import usable_parts
from clawmini.service.runtime import Runtime

_USAGE = "/playwright on|off|status   Let the agent drive a browser in this session: open, click, type and screenshot"
_ON = (
    "The browser is on: {agent} can drive one in this session, with `clawmini-lite browser`. "
    "It has none of your logins, reaches only what {agent} may reach, and ends with each turn."
)
_OFF = "The browser is off: {agent} can read a page with `rendered-fetch`, but not click or type."


async def handling(runtime: Runtime, call: Call) -> Handling:
    word = call.argument.lower() or "status"
    if word not in ("on", "off", "status"):
        return saying(_USAGE)
    agent, trouble = runtime.settings.current().agent(call.agent_id), ""
    try:
        usable_parts(agent)
    except Refused as refusal:
        trouble = str(refusal)
    if trouble and word == "on":
        return saying(f"Nothing was changed. {trouble}")

    def decide(chat: Decision[Chat], message: int) -> str:
        session = call.session_of(chat.state)
        if word != "status":
            browsing.switch(chat, agent.id, session, on=word == "on", cause=message)
        is_on = chat.state.grants_of(agent.id, session).drives_browser
        if trouble:
            return f"The browser is {'on' if is_on else 'off'}. {trouble}"
        if not is_on:
            return _OFF.format(agent=agent.id) + (" /playwright on allows that." if word == "status" else "")
        return _ON.format(agent=agent.id) + (" In ask mode it only opens and reads." if chat.state.ask_mode else "")

    return Handling(decide)
