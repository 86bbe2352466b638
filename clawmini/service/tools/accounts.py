"""Making the built-in integration of an account, and keeping its login."""

import os

from clawmini.config import documents
from clawmini.config.accounts import Account, CalendarAccount, Login, read_logins, write_logins
from clawmini.config.atomic import one_change_at_a_time
from clawmini.config.mail import MailAccount
from clawmini.config.timing import user_zone
from clawmini.core.errors import Refused
from clawmini.core.events import Actor
from clawmini.integrations.builtin import Builtin, Host
from clawmini.service.observing import observers
from clawmini.service.runtime import Runtime
from clawmini.store.locks import locked


def make(runtime: Runtime, key: str, account: Account, login: Login | None = None) -> Builtin:
    """With the stored login, unless one is given. Each kind's code is loaded only here."""
    settings, workspace = runtime.settings, runtime.workspace
    if login is None:  # From the file, since the settings have no logins until there is an entry.
        login = read_logins(workspace).get(account.login) if account.login else {}
    if login is None:
        raise Refused(f"The login of {key} is missing. Log in again (`clawmini {account.kind} login {key}`).")
    host = Host(
        key,
        login,
        workspace,
        runtime.clock,
        lambda: user_zone(settings.current().file),
        lambda: settings.current().territory.with_past(workspace),
    )
    if isinstance(account, MailAccount):
        from clawmini.integrations.mail.mailbox import Mailbox

        return Mailbox(host, account)
    if isinstance(account, CalendarAccount):
        from clawmini.integrations.calendar.integration import Calendar

        return Calendar(host, account)
    raise Refused(f"This version cannot reach {host.key}.")


def keep_login(runtime: Runtime, login: Login) -> str:
    """Return its id."""
    name = os.urandom(6).hex()
    with locked(runtime.workspace.run / "secrets.lock"):
        write_logins(runtime.workspace, {**read_logins(runtime.workspace), name: login})
    return name


def drop_login(runtime: Runtime, name: str | None) -> None:
    with locked(runtime.workspace.run / "secrets.lock"):
        if (logins := read_logins(runtime.workspace)).pop(name or "", None) is not None:
            write_logins(runtime.workspace, logins)


def readers_of(runtime: Runtime, key: str) -> list[str]:
    return [agent for agent, keys in runtime.settings.current().file.read_grants.items() if key in keys]


def set_readers(runtime: Runtime, key: str, readers: list[str]) -> None:
    """Give these agents the read grant in the settings, and take it from all others."""
    with one_change_at_a_time(runtime.workspace.folder):  # An agent's list is read, and written whole.
        granted = runtime.settings.current().file.read_grants
        for agent in set(readers) ^ set(readers_of(runtime, key)):
            keys = [*(it for it in granted.get(agent, []) if it != key), *[key] * (agent in readers)]
            documents.edit(runtime.workspace.settings_file, {("readGrants", agent): keys or documents.REMOVE})


async def forget(runtime: Runtime, actor: Actor, key: str, account: Account) -> None:
    """What is left of an account whose entry has gone. Another of that name must not inherit its grants."""
    set_readers(runtime, key, [])
    drop_login(runtime, account.login)
    await observers.forget(runtime, actor, key)
