"""This process's way to the integrations, and the lists in force for each."""

import asyncio
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from clawmini.config.integrations import IntegrationEntry
from clawmini.config.schema import seconds
from clawmini.config.timing import user_zone
from clawmini.config.workspace import runtime_directory
from clawmini.core import limits, tool_lists
from clawmini.core.errors import Refused
from clawmini.core.integration import Integration
from clawmini.core.streams import INTEGRATIONS
from clawmini.core.tool_lists import Known, Lists, Setup
from clawmini.core.tools import Tool
from clawmini.guard import server_settings
from clawmini.guard.mcp_server import McpServer
from clawmini.sandbox.secrets import Secrets
from clawmini.service.runtime import Runtime


@dataclass(frozen=True)
class View:
    """One integration at one moment. A delegated one has no `integration`: its backend reaches it."""

    entry: IntegrationEntry
    integration: Integration | None
    setup: Setup
    lists: Lists
    known: Known

    def tool(self, name: str) -> Tool | None:
        return next((tool for tool in self.setup.tools or () if tool.name == name), None)


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def account_of(runtime: Runtime, entry: IntegrationEntry) -> str:
    """It changes with the server, and with the credentials that say whose data that works on."""
    if entry.mail:  # Its sender and its SMTP server count too.
        return _digest(msgspec.structs.replace(entry.mail, paused=False))
    if entry.account:  # A card gives an event's times in the user's zone.
        return _digest([entry.account.place, entry.account.login, user_zone(runtime.settings.current().file).key])
    return _digest([entry.command, entry.args, entry.url, entry.env, entry.headers])


def make(runtime: Runtime, key: str, entry: IntegrationEntry) -> Integration | None:
    if entry.delegated_backend:
        return None
    if entry.account:
        from clawmini.service.tools import accounts

        return accounts.make(runtime, key, entry.account)
    host, workspace = runtime.host_variables, runtime.workspace
    secrets = Secrets([*runtime.secrets.values, *server_settings.secrets_in([entry], host)])

    def connect(broke: Callable[[str], None]) -> Any:
        from clawmini.guard import mcp_wire

        if entry.url:
            headers = {name: server_settings.filled(value, host) for name, value in entry.headers.items()}
            return mcp_wire.over_http(server_settings.filled(entry.url, host), headers, broke)
        territory = runtime.settings.current().territory.with_past(workspace)
        launch = server_settings.launch_of(entry, host, workspace.root, territory)
        runtime_directory()  # Something that tidies /tmp may have removed it.
        return mcp_wire.over_stdio(runtime.runner, launch, runtime.scratch, secrets, broke)

    return McpServer(key, connect, secrets, seconds(entry.timeout or limits.TOOL_SECONDS))


async def setup_of(
    key: str, entry: IntegrationEntry, integration: Integration | None, *, for_listing: bool = False
) -> Setup:
    tools = await integration.tools(for_listing=for_listing) if integration else tuple(map(Tool, entry.tools)) or None
    return Setup(
        key,
        _digest([entry.command, entry.args, entry.url, entry.delegated_backend, entry.connector]),
        tools,
        None if entry.denied_tools is None and not entry.account else tuple(entry.denied_tools or ()),
        tuple(entry.ask_tools),
        tuple(dict.fromkeys([*entry.sensitive_tools, *(integration.sensitive if integration else ())])),
        entry.kind or (integration.kind if integration else None),
        is_delegated=integration is None,
    )


def entry_of(runtime: Runtime, key: str) -> IntegrationEntry:
    return runtime.settings.current().integration(key)


async def end_outdated(runtime: Runtime) -> None:
    """End each server whose entry has gone, or has changed in more than its lists."""
    wanted = {key: entry.without_lists() for key, entry in runtime.settings.current().integrations.items()}
    outdated = [key for key, (entry, _) in runtime.integrations.items() if wanted.get(key) != entry]
    if outdated:
        await asyncio.shield(asyncio.gather(*[runtime.integrations.pop(key)[1].close() for key in outdated]))


async def view(runtime: Runtime, key: str, *, for_listing: bool = False) -> View:
    """Look at the integration's real tools. What that sets off is in the log before this returns."""
    while True:
        await end_outdated(runtime)
        entry = entry_of(runtime, key)
        if entry.paused:
            raise Refused(f"The integration {key} is paused. The user can resume it on the Connections page.")
        if key not in runtime.integrations and (made := make(runtime, key, entry)):
            runtime.integrations[key] = entry.without_lists(), made
        made_from, integration = runtime.integrations.get(key, (entry.without_lists(), None))
        setup = await setup_of(key, entry, integration, for_listing=for_listing)
        # A start takes its time, in which a list may have changed.
        if entry == entry_of(runtime, key) and made_from == entry.without_lists():
            break
    lists, known = await runtime.journal.decide(
        INTEGRATIONS, runtime.actor, lambda log: (tool_lists.meet(log, setup), log.state.known[key])
    )
    return View(entry, integration, setup, lists, known)
