"""/commit and /commit model."""

import posixpath

from clawmini.config import documents
from clawmini.core import events as e
from clawmini.core import text, turns
from clawmini.core.decision import Decision
from clawmini.core.state import Chat
from clawmini.service.commands import Call, Handling, saying
from clawmini.service.runtime import Runtime

_USAGE = """\
/commit [FOLDER]        Stage the changes in the agent's repository, and offer a commit with a model's message
/commit model [NAME]    Show or pick the model that writes the message
/commit model default   Use the agent's own model again"""


async def handling(runtime: Runtime, call: Call) -> Handling:
    words, folder = call.words, posixpath.normpath(call.argument.strip("\"'"))
    if words[:1] == ["model"] and len(words) <= 2:
        return _model(runtime, call.agent_id, "".join(words[1:]))
    if words[:1] in (["help"], ["model"]) or not call.argument.isprintable():
        return saying(_USAGE)
    if folder.partition("/")[0] in ("", ".."):
        return saying(f"{text.quote(folder[:200])} is no folder inside the agent's directory. Name one from there.")

    def decide(chat: Decision[Chat], message: int) -> str:
        if chat.state.ask_mode:
            return "Ask mode is on, so nothing can be staged. Send /ask off first."
        turns.check_room(chat.state)
        session, no_tools = call.session_of(chat.state), e.Restrictions(tools=())
        queued = e.TurnQueued(message, call.agent_id, session, "user", (message,), None, no_tools, routine=e.COMMIT)
        chat.emit(queued, cause=message)
        return ""

    return Handling(decide, prompt=folder)


def _model(runtime: Runtime, agent_id: str, name: str) -> Handling:
    path = runtime.workspace.agent_file(agent_id)
    if not name:
        model = runtime.settings.current().agent(agent_id).file.commit_model
        return saying(f"Commit messages are written by {model or f'the model of {agent_id}'}.")
    if not name.isprintable() or name.startswith("-"):
        return saying(f"{text.quote(name[:100])} is not the name of a model.")
    if not path.is_file():
        return saying(f"The agent {agent_id} has no settings file of its own. Make one with `clawmini agents add`.")
    value, shown = (documents.REMOVE, f"the model of {agent_id}") if name == "default" else (name, name)
    return saying(
        f"Commit messages are now written by {shown}.", lambda: documents.edit(path, {("commitModel",): value})
    )
