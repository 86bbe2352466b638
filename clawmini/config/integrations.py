"""integrations.json: the MCP servers and connectors that agents may use, and the lists that restrict their tools."""

import json
import re
from pathlib import Path
from typing import Any, Literal

import msgspec

from clawmini.config.accounts import Account, CalendarAccount
from clawmini.config.documents import Document
from clawmini.config.jsonc import KeyPath
from clawmini.config.mail import MailAccount
from clawmini.config.reader import Reader
from clawmini.config.schema import Duration, EnvMap, Section
from clawmini.config.validation import validate
from clawmini.core import limits
from clawmini.core.driver_names import DriverName
from clawmini.core.errors import Refused, SettingsError
from clawmini.core.tools import StarterKind, check_key, check_pattern

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")

_ADDRESS = re.compile(r"(https?://[^\s/]|\$\{\w+\})\S*")
_HEADER = re.compile(r"[A-Za-z0-9_-]+")
_WAYS: dict[str, tuple[str, ...]] = {
    "command": ("args", "env"),
    "url": ("headers",),
    "delegatedBackend": ("connector", "tools"),
    "calendar": (),
    "mail": (),
}


class IntegrationEntry(Section, frozen=True):
    type: Literal["stdio", "http"] | None = None
    """It says nothing new, but entries copied from elsewhere have it."""
    command: str | None = None
    """The program of a server on standard input and output."""
    args: list[str] = []
    """That program's arguments."""
    env: EnvMap = {}
    """That program's variables. `true` takes clawmini's own."""
    url: str | None = None
    """A server over Streamable HTTP. OAuth and the older SSE transport are not supported."""
    headers: dict[str, str] = {}
    """Sent to that server with each request."""
    delegated_backend: DriverName | None = None
    """The CLI whose [own connector](agents.md#delegated-integrations) is used."""
    connector: str | None = None
    """That CLI's name for the connector. By default the integration's key."""
    tools: list[str] = []
    """That connector's tools. Without them, no pattern can be checked."""
    calendar: CalendarAccount | None = None
    """A [calendar](calendar.md) account."""
    mail: MailAccount | None = None
    """A [mail](mail.md) account."""
    kind: StarterKind | None = None
    """Which starter deny list."""
    timeout: Duration | None = None
    """For one call: 2 minutes unless set."""
    paused: bool = False
    """Its server is ended, and every call is refused."""
    denied_tools: list[str] | None = None
    """Patterns of the tools that are hidden and refused. A list that was never set is not the same as an empty one."""
    ask_tools: list[str] = []
    """Patterns of the tools whose calls wait for your approval."""
    sensitive_tools: list[str] = []
    """Patterns of the tools that need a read grant."""

    @property
    def account(self) -> Account | None:
        return self.calendar or self.mail

    def without_lists(self) -> "IntegrationEntry":
        return msgspec.structs.replace(self, denied_tools=None, ask_tools=[], sensitive_tools=[])


class IntegrationsFile(Section, frozen=True):
    integrations: dict[str, IntegrationEntry] = {}
    """By key. Each has one of `command`, `url`, `delegatedBackend`, `calendar` and `mail`."""


def _faults(key: str, entry: dict[str, Any]) -> list[tuple[KeyPath, str]]:
    ways = [way for way in _WAYS if entry.get(way)]
    if len(ways) != 1:
        return [((), "an integration needs one of command, url and delegatedBackend. Give exactly one.")]
    faults: list[tuple[KeyPath, str]] = [
        ((name,), f"this goes with {way}, not with {ways[0]}. Remove it.")
        for way, names in _WAYS.items()
        for name in names
        if way != ways[0] and entry.get(name)
    ]
    if entry.get("url") and not _ADDRESS.fullmatch(entry["url"]):
        faults.append((("url",), "this is no web address. Write it like https://example.com/mcp."))
    if any("\0" in word for word in entry.get("args", ())):
        faults.append((("args",), "this holds a NUL character. Remove it."))
    for name, value in entry.get("headers", {}).items():
        if not (_HEADER.fullmatch(name) and value.isascii() and value.isprintable()):
            faults.append((("headers", name), "a header is a plain name and one line of ASCII text. Mend it."))
    place: KeyPath = ()
    try:
        check_key(key)
        for name in ("deniedTools", "askTools", "sensitiveTools", "tools"):
            for index, pattern in enumerate(entry.get(name) or ()):
                place = (name, index)
                check_pattern(pattern, exact=name == "tools")
    except Refused as error:
        faults.append((place, str(error)))
    return faults


def entries_in(document: Document) -> dict[str, IntegrationEntry]:
    entries = validate(document, IntegrationsFile, warn=None).integrations
    if len(entries) > limits.INTEGRATIONS:
        raise document.error(("integrations",), f"there may be {limits.INTEGRATIONS} of them. Remove some.")
    for key, entry in entries.items():
        for place, fault in _faults(key, document.data["integrations"][key]):
            raise document.error(("integrations", key, *place), fault)
        if entry.account and (wrong := entry.account.fault()):
            raise document.error(("integrations", key, entry.account.kind, wrong[0]), wrong[1])
    return entries


def new_entry(key: str, settings: dict[str, Any]) -> IntegrationEntry:
    """An entry that is in no file yet, checked like one that is. Its lists are not the caller's to set."""
    data = {"integrations": {check_key(key): settings}}
    try:
        entry = entries_in(Document(Path("new.json"), json.dumps(data), data))[key]
    except SettingsError as error:
        raise Refused(f"Nothing was added. At {str(error).partition(', at integrations.')[2]}") from None
    if entry != entry.without_lists():
        raise Refused("The lists do not go among the settings. Give `deny`, `ask` and `sensitive` beside them.")
    return entry


def load_integrations(reader: Reader) -> dict[str, IntegrationEntry]:
    document = reader.document(reader.workspace.integrations_file, safety=True)
    return entries_in(document) if document else {}
