"""/stop."""

from clawmini.core import subagents, text, turns
from clawmini.core.decision import Decision
from clawmini.core.state import Chat
from clawmini.service.commands import Call, Handling
from clawmini.service.runtime import Runtime


def stop_everything(chat: Decision[Chat], message: int) -> str:
    state = chat.state
    running, queued = (sum(not turn.subagent for turn in some) for some in (state.running, state.queued))
    busy = sum(subagents.is_busy(state, subagent) for subagent in state.subagents.by_id.values())
    turns.stop(chat, message)
    done = [f"Stopping {text.count(running, 'turn')}."] if running else []
    done += [f"Stopping {text.count(busy, 'subagent')}."] if busy else []
    done += [f"Dropped {text.count(queued, 'waiting message')}."] if queued else []
    return " ".join(done) or "Nothing is running."


async def handling(runtime: Runtime, call: Call) -> Handling:
    return Handling(stop_everything)
