"""The built-in chat commands. Each is decided in the same append as its message, so none waits behind a turn."""

from collections.abc import Callable

from clawmini.config import documents
from clawmini.config.jsonc import KeyPath
from clawmini.core import requests, subagents, text, turns
from clawmini.core.commands import COMMANDS, Command
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged, Refused, Unavailable
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service.approvals import requests as request_service
from clawmini.service.commands import ask_command, sandbox_command
from clawmini.service.commands.handling import Handling, saying
from clawmini.service.monitoring import status
from clawmini.service.runtime import Runtime
from clawmini.service.subagents import subagent_views

_ARGUMENTS_IN_A_LIST = 200
_MODEL_WORDS = ("add", "remove", "rm", "help", "list", "default")
_MODEL_HELP = """\
/model                  Show the model and the shorthands
/model NAME             Use this model or shorthand, in every chat of this agent
/model default          Go back to the template's model, or the CLI's own
/model add ALIAS NAME   Add a shorthand
/model remove ALIAS     Remove a shorthand"""


def stop(chat: Decision[Chat], message: int) -> str:
    state = chat.state
    running, queued = (sum(not turn.subagent for turn in some) for some in (state.running, state.queued))
    busy = sum(subagents.is_busy(state, subagent) for subagent in state.subagents.by_id.values())
    turns.stop(chat, message)
    done = [f"Stopping {text.count(running, 'turn')}."] if running else []
    done += [f"Stopping {text.count(busy, 'subagent')}."] if busy else []
    done += [f"Dropped {text.count(queued, 'waiting message')}."] if queued else []
    return " ".join(done) or "Nothing is running."


def _retry(chat: Decision[Chat], message: int) -> str:
    return "Running it again." if turns.retry(chat, message) else "There is no failed turn to run again."


async def handling(
    runtime: Runtime, chat_id: str, agent_id: str, session_of: Callable[[Chat], str], command: Command
) -> Handling:
    match command.name:
        case "stop":
            return Handling(stop)
        case "retry":
            return Handling(_retry)
        case "approve" | "reject":
            return await _answering(runtime, chat_id, command)
        case "edit":
            return await _editing(runtime, chat_id, command.argument)
        case "pending":
            return saying(await _pending(runtime, chat_id))
        case "status":
            return saying(status.in_words(await status.status(runtime)))
        case "help":
            return saying(_help(runtime))
    return await _of_a_feature(runtime, chat_id, agent_id, session_of, command)


async def _of_a_feature(
    runtime: Runtime, chat_id: str, agent_id: str, session_of: Callable[[Chat], str], command: Command
) -> Handling:
    match command.name:
        case "ask":
            return ask_command.handling(runtime, agent_id, command.argument)
        case "commit":
            from clawmini.service.commands import commit_command

            return commit_command.handling(runtime, agent_id, session_of, command.argument)
        case "grants":
            from clawmini.service.commands import grants_command

            return await grants_command.handling(runtime, chat_id, agent_id, command.argument.split())
        case "subagents":
            return await subagent_views.handling(runtime, chat_id, command.argument.split())
        case "model":
            return _model(runtime, agent_id, command.argument.split())
        case "sandbox":
            return sandbox_command.handling(runtime, agent_id, session_of, command.argument)
        case "playwright":
            from clawmini.service.running import browsing

            return browsing.handling(runtime, agent_id, session_of, command.argument)
        case "permissions":
            from clawmini.service.commands import permissions_command

            return permissions_command.handling(runtime, agent_id, command.argument)
        case "capture-request":
            from clawmini.service.context import command as capture_command

            return capture_command.handling(runtime, chat_id, agent_id, session_of, command.argument)
        case "usage":
            from clawmini.service.spending import usage

            return saying(await usage.for_chat(runtime, command.argument.split()))
    return saying(f"/{command.name} is not supported. On the server, use `clawmini down` and `clawmini up`.")


def _help(runtime: Runtime) -> str:
    lines = [f"{f'/{name} {arguments}':<21} {purpose}" for name, (arguments, purpose) in COMMANDS.items()]
    if names := runtime.settings.expansion_names():
        lines.append(f"Your own: {', '.join(f'/{name}' for name in names)}")
    return "\n".join(lines)


async def _pending(runtime: Runtime, chat_id: str) -> str:
    lines = [
        f"- {request.id}: {text.shorten(text.command_line([request.policy, *request.args]), _ARGUMENTS_IN_A_LIST)}"
        for request in await request_service.listing(runtime, "pending", chat_id, limit=1000)
    ]
    heading = f"{text.count(len(lines), 'open request')}. `clawmini requests show ID` has the whole of each."
    lines.insert(0, heading if lines else "No request is pending in this chat.")
    if elsewhere := sum(chat != chat_id for chat in (await runtime.views.pending()).values()):
        lines.append(f"{elsewhere} more in other chats: see `clawmini requests list`.")
    return "\n".join(lines)


async def _answering(runtime: Runtime, chat_id: str, command: Command) -> Handling:
    typed_id, *rest = command.argument.partition("\n")[0].split(maxsplit=1) or [""]
    if not typed_id:
        ids = ", ".join(request.id for request in (await runtime.journal.state(chat_stream(chat_id))).pending)
        return saying(f"Usage: /{command.name} {COMMANDS[command.name][0]}\nOpen requests: {ids or 'none'}")
    request_id, more = request_service.normal_id(typed_id), "".join(rest).strip()
    approval = request_service.Approval(runtime, request_id, more if request_service.is_scope(more) else None)

    if command.name == "reject":
        return Handling(_or_why_not(lambda chat, message: requests.reject(chat, request_id, more, message)))
    return Handling(_or_why_not(approval.decide), approval.afterwards)


async def _editing(runtime: Runtime, chat_id: str, argument: str) -> Handling:
    words = argument.split(maxsplit=1)
    if len(words) < 2:
        return saying(
            "Usage: /edit ID COMMAND\nThe command runs at once, where the card says, in place of the one on it."
        )
    try:
        approval = await request_service.approval_of_another_command(runtime, words[0], chat_id, words[1])
    except (Unavailable, Damaged):
        raise
    except Refused as refusal:
        return saying(str(refusal))
    return Handling(_or_why_not(approval.decide))


def _or_why_not(answer: Callable[[Decision[Chat], int], bool]) -> Callable[[Decision[Chat], int], str]:
    def decide(chat: Decision[Chat], message: int) -> str:
        try:
            answer(chat, message)
        except (Unavailable, Damaged):
            raise
        except Refused as refusal:
            return str(refusal)
        return ""  # The answer's own event is the acknowledgement.

    return decide


def _model(runtime: Runtime, agent_id: str, words: list[str]) -> Handling:
    file = runtime.settings.current().agent(agent_id).file
    shorthands = file.model_shorthands
    if words in ([], ["list"]):
        model = file.env.get("MODEL")
        lines = [f"The model of {agent_id} is {model}." if isinstance(model, str) else f"{agent_id} has no model set."]
        return saying("\n".join([*lines, *(f"- {alias}: {name}" for alias, name in shorthands.items())]))
    path = runtime.workspace.agent_file(agent_id)
    own = documents.read(path)

    def editing(key: KeyPath, value: object, answer: str) -> Handling:
        if own is None:
            return saying(f"The agent {agent_id} has no settings file of its own. Make one with `clawmini agents add`.")
        return saying(answer, lambda: documents.edit(path, {key: value}))

    match words:
        case _ if not "".join(words).isprintable():
            return saying("A model's name cannot hold control characters.")
        case ["add", alias, _] if alias in _MODEL_WORDS:
            return saying(f"{alias!r} is a word of this command, so it cannot be a shorthand. Choose another.")
        case ["add", alias, name]:
            return editing(("modelShorthands", alias), name, f"{alias} now stands for {name}.")
        case ["remove" | "rm", alias] if own and alias in own.data.get("modelShorthands", {}):
            return editing(("modelShorthands", alias), documents.REMOVE, f"Removed the shorthand {alias}.")
        case ["remove" | "rm", alias]:
            return saying(f"The agent's own settings have no shorthand {alias!r}. /model lists them.")
        case ["default"]:
            return editing(("env", "MODEL"), documents.REMOVE, f"{agent_id} now uses its default model.")
        case [name] if name not in _MODEL_WORDS and name.strip("\"'"):
            model, before = shorthands.get(name, name), file.env.get("MODEL")
            was = f" It was {before}." if isinstance(before, str) else ""
            return editing(("env", "MODEL"), model, f"The model of {agent_id} is now {model}.{was}")
    return saying(_MODEL_HELP)
