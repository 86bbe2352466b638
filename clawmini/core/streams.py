"""The kinds of stream: one for each chat, agent directory and adapter, and a few for the whole workspace."""

from typing import Any

from msgspec import Struct

from clawmini.core.access import Access, evolve_access
from clawmini.core.adapters import Adapter, evolve_adapter
from clawmini.core.backups import Backups, evolve_backups
from clawmini.core.budgets import Account, evolve_accounts
from clawmini.core.decision import Stream
from clawmini.core.events import BudgetEvent, DirectoryTaken, HealthChanged, Record, SettingsChanged
from clawmini.core.observations import Observations, evolve_observations
from clawmini.core.state import Chat, evolve
from clawmini.core.tool_lists import Integrations, evolve_integrations

_CHAT = "chat:"
_DIRECTORY = "dir:"
_ADAPTER = "adapter:"
_NO_CHAT = Chat()


class Directory(Struct, frozen=True):
    """The chat that took the directory last. It holds it only while one of its turns runs there."""

    chat: str | None = None
    accounts: dict[str, Account] = {}


class System(Struct, frozen=True):
    digests: dict[str, str] = {}
    backups: Backups = Backups()


class Health(Struct, frozen=True):
    failing: tuple[str, ...] = ()


def _evolve_health(state: Health, record: Record) -> Health:
    if isinstance(event := record.event, HealthChanged):
        others = tuple(name for name in state.failing if name != event.condition)
        return Health((*others, event.condition) if event.failing else others)
    return state


def _evolve_directory(state: Directory, record: Record) -> Directory:
    if isinstance(record.event, BudgetEvent):
        return Directory(state.chat, evolve_accounts(state.accounts, record.event))
    return Directory(record.event.chat, state.accounts) if isinstance(record.event, DirectoryTaken) else state


def _evolve_system(state: System, record: Record) -> System:
    if isinstance(record.event, SettingsChanged):
        digests = {**state.digests, record.event.file: record.event.after}
        return System({file: digest for file, digest in digests.items() if digest}, state.backups)
    return System(state.digests, evolve_backups(state.backups, record))


SYSTEM = Stream("system", System(), _evolve_system)
HEALTH = Stream("health", Health(), _evolve_health)  # Apart, so that it can tell of damage to any other.
ACCESS = Stream("access", Access(), evolve_access)
OBSERVATIONS = Stream("observations", Observations(), evolve_observations)
INTEGRATIONS = Stream("integrations", Integrations(), evolve_integrations)
_SINGLE: dict[str, Stream[Any]] = {it.name: it for it in (SYSTEM, HEALTH, ACCESS, OBSERVATIONS, INTEGRATIONS)}
PATTERNS = (f"{_CHAT}*", f"{_DIRECTORY}*", f"{_ADAPTER}*", *_SINGLE)


def chat_stream(chat_id: str) -> Stream[Chat]:
    return Stream(_CHAT + chat_id, _NO_CHAT, evolve)


def directory_stream(path: str) -> Stream[Directory]:
    return Stream(_DIRECTORY + path, Directory(), _evolve_directory)


def adapter_stream(name: str) -> Stream[Adapter]:
    return Stream(_ADAPTER + name, Adapter(), evolve_adapter)


def is_chat(stream: str) -> bool:
    return stream.startswith(_CHAT)


def chat_of(stream: str) -> str:
    return stream.removeprefix(_CHAT)


def stream_named(name: str) -> Stream[Any] | None:
    if is_chat(name):
        return chat_stream(chat_of(name))
    if name.startswith(_DIRECTORY):
        return directory_stream(name.removeprefix(_DIRECTORY))
    if name.startswith(_ADAPTER):
        return adapter_stream(name.removeprefix(_ADAPTER))
    return _SINGLE.get(name)
