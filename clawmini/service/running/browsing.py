"""The check of each browser command. The browser itself runs on the agent's side."""

import hashlib

import msgspec

from clawmini.config.agents import Agent
from clawmini.core import browsing, limits, text
from clawmini.core.errors import Refused, TooLarge
from clawmini.core.streams import chat_stream
from clawmini.sandbox import bundles
from clawmini.sandbox.browser import parts
from clawmini.sandbox.confinement import Shown
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.guard import guarding
from clawmini.service.running import lite
from clawmini.service.runtime import Runtime


class Command(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    action: browsing.Action
    url: str = ""
    target: str = ""
    text: str = ""
    path: str = ""
    submit: bool = False
    accept: bool = False
    full: bool = False
    offset: int = 0
    settle: int = limits.BROWSER_SETTLE_SECONDS
    timeout: int = limits.BROWSER_SECONDS


def usable_parts(agent: Agent) -> parts.Parts:
    if agent.environment.kind not in ("bubblewrap", "none", "prefix"):
        raise Refused(f"Chromium cannot start in the environment {agent.environment.name}. Use curl to read a page.")
    return parts.find()


def _checked(command: Command) -> Command:
    for name, least in (("settle", 0), ("timeout", 1)):
        if not least <= getattr(command, name) <= limits.BROWSER_SECONDS:
            raise Refused(f"--{name} must be from {least} to {limits.BROWSER_SECONDS} seconds.")
    if command.offset < 0:
        raise Refused("--offset must not be negative.")
    if command.path and not command.path.lower().endswith(".png"):
        raise Refused("A screenshot is a PNG. Give it a name that ends in .png.")
    if len(msgspec.json.encode(command)) > limits.BROWSER_COMMAND_BYTES:
        raise TooLarge(f"A browser command may have {text.size(limits.BROWSER_COMMAND_BYTES)}. Make it shorter.")
    url = browsing.address(command.url) if command.action in ("fetch", "open") else ""
    return msgspec.structs.replace(command, url=url)


async def words_to_run(runtime: Runtime, caller: Caller, command: Command) -> list[str]:
    """The program that carries the command out, as the agent sees it, and its arguments. The last is the order."""
    agent, command = caller.agent, _checked(command)
    browsing.check(await runtime.journal.state(chat_stream(caller.chat)), caller.turn, command.action)
    found = usable_parts(agent)
    await guarding.note_reading(runtime, caller, f"browser {command.action}", "Autonomous")
    driver = found.driver.inside(agent)
    folder = found.chromium.path if found.is_among_the_system else found.chromium.inside(agent)
    order = {
        **msgspec.to_builtins(command),
        "driver": driver,
        "chromium": f"{folder}/{found.program}",
        "python": bundles.python(),
        "directory": str(agent.directory),
        "isConfined": agent.environment.kind == "bubblewrap",
        "turnKey": hashlib.sha256(f"{runtime.worker}/{caller.chat}/{caller.turn.id}".encode()).hexdigest()[:12],
        "limits": {
            "characters": limits.BROWSER_PAGE_CHARACTERS,
            "links": limits.BROWSER_LINKS,
            "heapMib": limits.BROWSER_HEAP_BYTES // limits.MIB,
            "screenshotPixels": limits.SCREENSHOT_PIXELS,
            "idleSeconds": limits.BROWSER_IDLE_SECONDS,
        },
    }
    tools = Shown("bin", lite.tools_folder(runtime.workspace)).inside(agent)
    return [f"{driver}/node", f"{tools}/{parts.SCRIPT}", msgspec.json.encode(order).decode()]
