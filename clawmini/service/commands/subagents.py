"""/subagents."""

import msgspec

from clawmini.core import text
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, NotFound
from clawmini.core.state import Chat
from clawmini.core.subagent_wording import in_full, in_short
from clawmini.service.commands import Call, Handling, saying, saying_refusals
from clawmini.service.runtime import Runtime
from clawmini.service.subagents import subagent_views

_TEXT_IN_A_CHAT = 1500
_ENDED_IN_A_CHAT = 5
_STEPS_IN_A_CHAT = 8
_HELP = """\
/subagents           List this chat's subagents
/subagents ID        Open one. The beginning of its id is enough
/subagents stop ID   Stop one. Its parent is told"""


async def _overview(runtime: Runtime, chat_id: str) -> str:
    found = await subagent_views.listing(runtime, chat_id)
    left_out = [one for one in found if one.phase in ("completed", "failed", "stopped")][:-_ENDED_IN_A_CHAT]
    lines = [f"- {in_short(msgspec.to_builtins(one))}\n  {one.task}" for one in found if one not in left_out]
    if left_out:
        lines.append(f"{len(left_out)} more have ended: see `clawmini subagents list`.")
    how = "/subagents ID opens one, and /subagents stop ID stops it."
    return "\n".join([*lines, how]) if lines else "This chat has no subagents."


async def _opened(runtime: Runtime, chat_id: str, typed: str) -> str:
    found = await subagent_views.find(runtime, chat_id, typed)
    shown = in_full(msgspec.to_builtins(await subagent_views.details(runtime, *found)), _TEXT_IN_A_CHAT)
    steps = [
        "  " + text.shorten(text.visible(" ".join(f"{line['name']} {line['content'][:1000]}".split())), 100)
        for line in await subagent_views.tail(runtime, chat_id, found[2], _STEPS_IN_A_CHAT)
        if line["role"] == "tool"
    ]
    return "\n".join([shown, "Last steps:", *steps]) if steps else shown


def _stopping(chat_id: str, typed: str) -> Handling:
    def decide(chat: Decision[Chat], message: int) -> str:
        try:
            subagent_id, stopped = subagent_views.stopping(chat_id, typed, message)(chat)
        except (NotFound, Conflict) as refusal:
            return str(refusal)
        return f"Stopped the subagent {subagent_id}." if stopped else f"The subagent {subagent_id} is not running."

    return Handling(decide)


@saying_refusals
async def handling(runtime: Runtime, call: Call) -> Handling:
    match call.words:
        case [] | ["list"]:
            return saying(await _overview(runtime, call.chat_id))
        case ["stop" | "cancel", typed]:
            return _stopping(call.chat_id, typed)
        case ["show" | "open", typed] | [typed] if typed not in ("help", "stop", "cancel", "show", "open"):
            return saying(await _opened(runtime, call.chat_id, typed))
    return saying(_HELP)
