"""What a status line shows beside a chat's state. It reads the disk and a view, so it is asked for apart from that."""

import asyncio
import contextlib
import re

import msgspec

from clawmini.config.agents import Agent
from clawmini.core import limits, text
from clawmini.core.errors import Refused
from clawmini.sandbox.files import Confined
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime
from clawmini.service.spending import usage

_POINTER_BYTES = 4 * limits.KIB
_HEAD = re.compile(r"ref: refs/heads/([^.].*)|([0-9a-f]{7})[0-9a-f]{33,57}")  # With reftable it is ".invalid".


class Overview(msgspec.Struct, rename="camel"):
    """`cost_today` is that of all agents, in US dollars. It is only the least while `cost_is_partial`."""

    model: str | None
    branch: str | None
    cost_today: float | None
    cost_is_partial: bool


def _branch(agent: Agent) -> str | None:
    """Git would obey the repository's settings, which the agent can write. So its HEAD is read as a plain file."""
    home = Confined(agent.directory)

    def read(path: str) -> str:
        return home.read(path, _POINTER_BYTES).decode(errors="replace").strip()

    folder = ".git"
    with contextlib.suppress(Refused):
        folder = read(".git").removeprefix("gitdir: ")
    with contextlib.suppress(Refused):
        if head := _HEAD.fullmatch(read(f"{folder}/HEAD")):
            return head[1] or head[2]
    return None


async def of_chat(runtime: Runtime, chat_id: str) -> Overview:
    settings = runtime.settings.current()
    agent, secrets = settings.agent(runtime.settings.chat(chat_id).agent), known_secrets(runtime, settings)

    def shown(name: object) -> str | None:
        if not (name and isinstance(name, str)):
            return None
        return text.shorten(text.visible(secrets.redact(name)), 2 * limits.NAME_CHARACTERS)

    today = await usage.report(runtime, 1)
    used = usage.total([*today.own, *today.delegated])
    is_measured = bool(agent.file.driver)  # A plain command reports nothing, whatever it has spent.
    cost = usage.known_cost(used) if used.runs or is_measured else None
    return Overview(
        model=shown(agent.file.env.get("MODEL")),
        branch=shown(await asyncio.to_thread(_branch, agent)),
        cost_today=cost,
        cost_is_partial=cost is not None and bool(used.unpriced),
    )
