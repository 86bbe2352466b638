"""The built-in chat commands. Each is decided in the same append as its message, so none waits behind a turn."""

import importlib
from collections.abc import Callable

from clawmini.core import subagents, text, turns
from clawmini.core.commands import UNSUPPORTED, Command
from clawmini.core.decision import Decision
from clawmini.core.state import Chat
from clawmini.service.commands.handling import Call, Handler, Handling, saying
from clawmini.service.runtime import Runtime


def stop(chat: Decision[Chat], message: int) -> str:
    state = chat.state
    running, queued = (sum(not turn.subagent for turn in some) for some in (state.running, state.queued))
    busy = sum(subagents.is_busy(state, subagent) for subagent in state.subagents.by_id.values())
    turns.stop(chat, message)
    done = [f"Stopping {text.count(running, 'turn')}."] if running else []
    done += [f"Stopping {text.count(busy, 'subagent')}."] if busy else []
    done += [f"Dropped {text.count(queued, 'waiting message')}."] if queued else []
    return " ".join(done) or "Nothing is running."


async def handling(
    runtime: Runtime, chat_id: str, agent_id: str, session_of: Callable[[Chat], str], command: Command
) -> Handling:
    if command.name in UNSUPPORTED:
        return saying(f"/{command.name} is not supported. On the server, use `clawmini down` and `clawmini up`.")
    handler: Handler = importlib.import_module(f"{__package__}.{command.name.replace('-', '_')}_command").handling
    return await handler(runtime, Call(command.name, command.argument, chat_id, agent_id, session_of))
