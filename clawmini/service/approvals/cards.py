"""The card: what the user is shown before answering a request. Every door shows this one text."""

from clawmini.core import text
from clawmini.core.card_layout import CUT, behind_a_bar, field
from clawmini.core.content import Content, File
from clawmini.core.errors import NotFound
from clawmini.core.events import RequestOpened
from clawmini.core.request_kinds import KINDS, LASTING
from clawmini.core.subagent_wording import short_id
from clawmini.service.approvals.kinds import kind_of
from clawmini.service.runtime import Runtime
from clawmini.service.times import users_time


def identity(file: File) -> str:
    return f"{text.quote(file.path)}, {text.count(file.size, 'byte')}, SHA-256 {file.digest}"


def quoted(runtime: Runtime, file: File, room: int | None, request_id: str) -> tuple[list[str], int]:
    """The file's beginning, or all of it without `room`, and how many characters that is."""
    try:
        content = runtime.blobs.get(file.digest).decode(errors="surrogateescape")
    except NotFound as missing:
        return [f"  {missing}"], 0
    shown = content[:room]
    lines = behind_a_bar(shown)
    if len(shown) < len(content):
        rest = text.count(len(content) - len(shown), "more character")
        lines.append(f"{CUT}{rest}: `clawmini requests show {request_id}` has the whole.")
    return lines, len(shown)


def _asker(filed: RequestOpened) -> str:
    agent = f"the agent {filed.agent}"
    return f"the subagent {short_id(filed.subagent.id)} of {agent}" if filed.subagent else agent


def title(filed: RequestOpened, wish: str) -> str:
    return f"Request {filed.request}: {_asker(filed)} asks {wish}"


def card(runtime: Runtime, filed: RequestOpened, pinned: Content | None, *, whole: bool = False) -> str:
    """Arguments are never cut. This waits for the disk."""
    lines = kind_of(filed.kind).card(runtime, filed, pinned, whole=whole)
    lines += [field("Edited", change) for change in getattr(pinned, "changes", ())]
    expires = filed.rule == "ask" and not KINDS[filed.kind].ends_with_turn
    return "\n".join([*lines, field("Expires", users_time(runtime, filed.expires_at))] if expires else lines)


def how_to_answer(filed: RequestOpened) -> str:
    request_id, facts = filed.request, KINDS[filed.kind]
    if facts.runs:
        return f"Answer with /approve {request_id} or /reject {request_id} [reason]."
    others = "".join(f"/approve {request_id} {'1h' if scope == 'timed' else scope}, " for scope in facts.scopes[1:])
    lasting = LASTING[facts.scopes[0]].removeprefix("for ")
    return f"Answer with /approve {request_id} ({lasting}), {others}or /reject {request_id}."
