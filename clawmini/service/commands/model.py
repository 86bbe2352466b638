"""/model."""

from clawmini.config import documents
from clawmini.config.jsonc import KeyPath
from clawmini.service.commands import Call, Handling, saying
from clawmini.service.runtime import Runtime

_MODEL_WORDS = ("add", "remove", "rm", "help", "list", "default")
_MODEL_HELP = """\
/model                  Show the model and the shorthands
/model NAME             Use this model or shorthand, in every chat of this agent
/model default          Go back to the template's model, or the CLI's own
/model add ALIAS NAME   Add a shorthand
/model remove ALIAS     Remove a shorthand"""


async def handling(runtime: Runtime, call: Call) -> Handling:
    agent_id, words = call.agent_id, call.words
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
