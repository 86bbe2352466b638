"""The commands in Discord's own menu. Each stands for the text that the user could have typed."""

from typing import Any, NamedTuple

from clawmini.adapters.platform import COMMANDS

_TEXT, _SWITCH = 3, 5


class _Option(NamedTuple):
    name: str
    description: str
    required: bool = False
    type: int = _TEXT


_REQUEST = _Option("policy_id", "The request's id", required=True)
_KIND = _Option("name", "A kind of message, or all")
_OPTIONS = {
    **{name: (_Option("text", f"What follows /{name}"),) for name, (arguments, _) in COMMANDS.items() if arguments},
    "approve": (
        _REQUEST,
        _Option("always", "Allow the domain for good", type=_SWITCH),
        _Option("scope", "session, or a time such as 2h"),
    ),
    "reject": (_REQUEST, _Option("rationale", "The reason, which the agent is told")),
    "edit": (_REQUEST, _Option("command", "What runs in its place, at once", required=True)),
    "chat": (_Option("id", "The chat; without it, the choices are listed"),),
    "agent": (_Option("id", "The agent; without it, the choices are listed"),),
    "show": (_KIND,),
    "hide": (_KIND,),
    "debug": (_Option("count", "How many; 5 without it"),),
}


def menu() -> list[dict[str, Any]]:
    return [
        {"name": name, "description": purpose[:100], "options": [one._asdict() for one in _OPTIONS.get(name, ())]}
        for name, (_, purpose) in COMMANDS.items()
    ]


def as_typed(used: dict[str, Any]) -> str:
    """Discord lists the options in the order in which the user filled them."""
    given = {option["name"]: option["value"] for option in used.get("options", ())}
    words = [
        option.name if option.type == _SWITCH else str(given[option.name])
        for option in _OPTIONS.get(used["name"], ())
        if given.get(option.name)
    ]
    return " ".join([f"/{used['name']}", *words])
