"""The user's side of calendars and mailboxes: adding one, logging in again, and how each is doing."""

import asyncio
import contextlib
from typing import Any

import msgspec

from clawmini.config import integrations
from clawmini.config.accounts import Account, Login, with_address_apart
from clawmini.config.validation import did_you_mean
from clawmini.core import limits
from clawmini.core.errors import Conflict, NotFound, Refused, Unavailable
from clawmini.core.events import Actor
from clawmini.core.tools import StarterKind, check_key
from clawmini.sandbox.secrets import Secrets
from clawmini.service.observing import observers
from clawmini.service.runtime import Runtime
from clawmini.service.tools import accounts, integration_admin

_one_at_a_time = asyncio.Lock()


class Adding(msgspec.Struct):
    """`settings` is what the entry has under its `kind`. `readers` are the agents that get the read grant."""

    key: str
    kind: StarterKind
    settings: dict[str, Any]
    login: Login = {}
    readers: list[str] = []


class Renewing(msgspec.Struct):
    """`settings` has those that change with the login."""

    login: Login
    settings: dict[str, Any] = {}


def account_named(runtime: Runtime, key: str) -> Account:
    known = runtime.settings.current().accounts
    if key not in known:
        raise NotFound(f"There is no calendar or mailbox {key[:80]!r}. {did_you_mean(key[:80], known)}")
    return known[key]


def check_new(runtime: Runtime, key: str, readers: list[str]) -> None:
    """What can be refused before anybody types a password."""
    settings = runtime.settings.current()
    if check_key(key) in settings.integrations or key in settings.watched:
        raise Conflict(f"There is an integration or observer {key} already. Choose another name, or remove that one.")
    for reader in readers:
        settings.agent(reader)


async def _connect(
    runtime: Runtime, actor: Actor, key: str, kind: str, settings: dict[str, Any], login: Login, *, replace: bool
) -> list[str]:
    """Nothing is stored unless the connection works. Return what its test found."""
    settings, login = with_address_apart({name: it for name, it in settings.items() if name != "login"}, login)
    account = integrations.new_entry(key, {kind: settings}).account
    assert account is not None
    builtin = accounts.make(runtime, key, account, login)
    try:
        async with asyncio.timeout(limits.POLL_SECONDS):
            found = await builtin.check()
    except (Refused, TimeoutError) as problem:
        cause = str(problem) or f"The server took over {limits.POLL_SECONDS} s. Check its address."
        raise Refused(f"Nothing was saved. {Secrets(login.values()).redact(cause)}") from None
    finally:
        await builtin.close()
    name = accounts.keep_login(runtime, login) if login else None
    entry = {kind: {**settings, "login": name}}
    adding = integration_admin.Adding(key=key, settings=entry, replace=replace)
    adding.allow = [] if replace else list(builtin.unasked)
    try:
        await integration_admin.add(runtime, actor, adding)
    except BaseException:
        written = runtime.settings.current().accounts.get(key)
        if not written or written.login != name:
            accounts.drop_login(runtime, name)
        raise
    return found


async def _polled(runtime: Runtime, key: str, found: list[str]) -> dict[str, Any]:
    """A poll at once starts observing from now, and ends a failure that was told."""
    with contextlib.suppress(Unavailable):
        await observers.poll_now(runtime, key)
    return {**await show(runtime, key), "found": found}


async def add(runtime: Runtime, actor: Actor, adding: Adding) -> dict[str, Any]:
    async with _one_at_a_time:
        check_new(runtime, adding.key, adding.readers)
        await observers.forget(runtime, actor, adding.key)
        found = await _connect(runtime, actor, adding.key, adding.kind, adding.settings, adding.login, replace=False)
        accounts.set_readers(runtime, adding.key, adding.readers)
    return await _polled(runtime, adding.key, found)


async def log_in_again(runtime: Runtime, actor: Actor, key: str, renewing: Renewing) -> dict[str, Any]:
    """The lists, the grants and what was observed stay. So do the parts of the login that are not given."""
    async with _one_at_a_time:
        old = account_named(runtime, key)
        settings = msgspec.to_builtins(old) | renewing.settings
        login = runtime.settings.current().logins.get(old.login or "", {}) | renewing.login
        found = await _connect(runtime, actor, key, old.kind, settings, login, replace=True)
        accounts.drop_login(runtime, old.login)
    return await _polled(runtime, key, found)


async def show(runtime: Runtime, key: str) -> dict[str, Any]:
    """It reaches no server: its health is that of its last poll."""
    account = account_named(runtime, key)
    [observer] = [info for info in await observers.listing(runtime) if info.name == key]
    tools = (await integration_admin.show(runtime, key))["tools"]
    own = {"settings": msgspec.to_builtins(account), "readers": accounts.readers_of(runtime, key), "tools": tools}
    return {**msgspec.to_builtins(observer), **own}


async def listing(runtime: Runtime, kind: str | None) -> list[dict[str, Any]]:
    known = runtime.settings.current().accounts
    return [await show(runtime, key) for key, account in known.items() if kind in (None, account.kind)]


async def remove(runtime: Runtime, actor: Actor, key: str) -> None:
    async with _one_at_a_time:
        account_named(runtime, key)
        await integration_admin.remove(runtime, actor, key)
