"""The card: what the user is shown before answering a request. Every door shows this one text."""

from clawmini.core import limits, network, text
from clawmini.core.content import Action, File
from clawmini.core.errors import NotFound
from clawmini.core.events import RequestOpened
from clawmini.core.subagent_wording import short_id
from clawmini.service import pinning
from clawmini.service.outcomes import timestamp
from clawmini.service.runtime import Runtime

_PLACES = {
    "host": "on the host, outside the sandbox",
    "none": "on the host, because this agent has no sandbox",
    "bubblewrap": "in the agent's sandbox",
    "macos": "in the agent's sandbox",
    "macos-proxy": "in the agent's sandbox",
    "prefix": "in the agent's environment",
}


def _field(label: str, value: str) -> str:
    return f"{label + ':':<11}{value}"


def _identity(file: File) -> str:
    return f"{text.quote(file.path)}, {text.count(file.size, 'byte')}, SHA-256 {file.digest}"


def _quoted(runtime: Runtime, file: File, room: int | None, request_id: str) -> tuple[list[str], int]:
    """The file's beginning, or all of it without `room`, behind a bar so that no line can pass for the card's own."""
    try:
        content = runtime.blobs.get(file.digest).decode(errors="surrogateescape")
    except NotFound as missing:
        return [f"  {missing}"], 0
    shown = content[:room]
    rows = shown.removesuffix("\n").split("\n") if shown else []
    lines = ["  │ " + "\t".join(map(text.visible, row.split("\t"))) for row in rows]
    if len(shown) < len(content):
        rest = text.count(len(content) - len(shown), "more character")
        lines.append(f"  … {rest}: `clawmini requests show {request_id}` has the whole.")
    return lines, len(shown)


def _expiry(filed: RequestOpened) -> str:
    return _field("Expires", timestamp(filed.expires_at)[:16].replace("T", " ") + " UTC")


def _asker(filed: RequestOpened) -> str:
    agent = f"the agent {filed.agent}"
    return f"the subagent {short_id(filed.subagent.id)} of {agent}" if filed.subagent else agent


def _domain_card(filed: RequestOpened) -> str:
    lines = [f"Request {filed.request}: {_asker(filed)} asks to reach the network"]
    for name in filed.destinations:
        host = network.parse_destination(name).host
        address = network.address_of(host)
        if host == "localhost" or (address and network.is_local(address)):
            name += "  (on this server or its private network)"
        elif "xn--" in host:
            name += "  (a name in another script, which may imitate a familiar one)"
        lines.append(_field("Blocked", name))
    return "\n".join(
        [*lines, _field("Allowing", "lets it fetch from there, and send there all that it can read"), _expiry(filed)]
    )


def card(runtime: Runtime, filed: RequestOpened, action: Action | None, *, whole: bool = False) -> str:
    """Arguments are never cut. This waits for the disk."""
    if action is None:
        return _domain_card(filed)
    request_id = filed.request
    lines = [f"Request {request_id}: {_asker(filed)} asks to run {filed.name}"]
    if action.description:
        lines.append(_field("Policy", text.visible(action.description)))
    lines.append(_field("Command", text.command_line(pinning.command_words(runtime, request_id, action))))
    lines.append(_field("Runs", f"{_PLACES[action.place]}, once, for up to {text.duration(action.timeout)}"))
    if action.directory is None:
        lines.append(_field("Directory", "a new, empty one"))
    else:
        lines.append(_field("Directory", text.quote(str(runtime.workspace.root / action.directory))))
        lines.append(" " * 11 + "The agent can write there. Its other files are not pinned, and may change.")
    lines += [_field("Script", _identity(script.file)) for script in action.scripts if not script.copied]
    copies = [(f"{text.visible(name)} = ", file, "File") for name, file in action.files.items()]
    copies += [("", script.file, "Script") for script in action.scripts if script.copied]
    room = limits.ALL_PREVIEWS_CHARACTERS
    for name, file, label in copies:
        quoted, used = _quoted(runtime, file, None if whole else min(room, limits.PREVIEW_CHARACTERS), request_id)
        lines += [_field(label, name + _identity(file)), *quoted]
        room -= used
    if action.callback:
        lines.append(_field("Then", f"{text.quote(action.callback)} runs as the agent, with the outcome"))
    lines += [_field("Edited", change) for change in action.changes]
    if filed.rule == "ask":
        lines.append(_expiry(filed))
    return "\n".join(lines)


def how_to_answer(filed: RequestOpened) -> str:
    request_id = filed.request
    if filed.kind == "domain":
        return (
            f"Answer with /approve {request_id} (this session), /approve {request_id} always, or /reject {request_id}."
        )
    return f"Answer with /approve {request_id} or /reject {request_id} [reason]."
