"""The user's accounts, which built-in integrations reach, and the logins that are kept apart from their entries."""

import re
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

import msgspec

from clawmini.config.atomic import write_atomically
from clawmini.config.reader import Reader
from clawmini.config.schema import WEB_ADDRESS, Duration, Section, WorkspaceFile, seconds
from clawmini.config.workspace import Workspace, check_chat_id
from clawmini.core import limits
from clawmini.core.errors import Refused, SettingsError
from clawmini.core.tools import StarterKind

Login = dict[str, str]  # Each value is a secret.

_REST_IN_LOGIN = "/..."


class Account(Section, frozen=True, kw_only=True):
    """`login` is an id in the logins' file. Each new login has a new one, so an entry changes with its credentials."""

    kind: ClassVar[StarterKind]

    login: str | None = None
    """An id in `.clawmini/state/logins.json`, which holds the secrets."""
    paused: bool = False
    """It is not polled."""

    @property
    def place(self) -> str:
        """Whose data it is, in words that hold no secret. When it changes, observing starts anew."""
        raise NotImplementedError

    def interval(self, settings: WorkspaceFile) -> float:
        """The seconds between two polls."""
        raise NotImplementedError

    def fault(self) -> tuple[str, str] | None:
        """A key that is wrong in a way that its type cannot say, and what to do about that."""
        return None


class CalendarAccount(Account, frozen=True):
    """`ics` is a file or an address. Where the login has the whole address, it is only that one's beginning."""

    kind = "calendar"

    ics: str | None = None
    """An iCalendar file or feed. Give one of `ics`, `caldav` and `google`."""
    caldav: str | None = None
    """The address of a CalDAV server, or of one calendar there."""
    google: str | None = None
    """The id of a Google calendar."""
    user: str | None = None
    """For CalDAV: the name to log in with."""
    client_id: str | None = None
    """For Google: the OAuth client."""
    api_base: str | None = None
    """For Google: a server that stands in for it."""
    remind_before: Duration | None = None
    """A reminder is posted this long before each event."""
    remind_in: str | None = None
    """The chat for reminders, if not the default one."""

    @property
    def place(self) -> str:
        if self.ics:  # A whole address may have been written here by hand.
            return str(with_address_apart({"ics": self.ics}, {})[0]["ics"])
        return self.caldav or f"Google, {self.google}"

    def interval(self, settings: WorkspaceFile) -> float:
        return settings.calendar_poll_interval_seconds

    def fault(self) -> tuple[str, str] | None:
        if sum(map(bool, (self.ics, self.caldav, self.google))) != 1:
            return "ics", "a calendar needs one of ics, caldav and google. Give exactly one."
        try:
            if self.caldav and (not WEB_ADDRESS.fullmatch(self.caldav) or urlsplit(self.caldav).password):
                raise ValueError
        except ValueError:
            return "caldav", "write the address like https://example.com/dav, with no password in it."
        try:
            if self.remind_before and seconds(self.remind_before) > limits.REMINDER_SECONDS:
                return "remindBefore", "a reminder may come up to 7 days ahead. Write less."
        except ValueError as error:
            return "remindBefore", f"{error}."
        try:
            check_chat_id(self.remind_in or "default")
        except Refused as error:
            return "remindIn", str(error)
        return None


def with_address_apart(settings: dict[str, Any], login: Login) -> tuple[dict[str, Any], Login]:
    """Whoever has a feed's address can read it, so that is kept as its login."""
    found = re.match(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)", address := str(settings.get("ics")).strip())
    if not found or address.endswith(_REST_IN_LOGIN):
        return settings, login
    return {**settings, "ics": f"{found[1]}{found[2]}{_REST_IN_LOGIN}"}, {"address": address}


class Watched(NamedTuple):
    """An observer of any kind."""

    kind: str
    place: str
    interval: float
    paused: bool


def read_logins(workspace: Workspace) -> dict[str, Login]:
    try:
        return msgspec.json.decode(workspace.logins_file.read_bytes(), type=dict[str, Login])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError):
        raise SettingsError(
            f"{workspace.logins_file} cannot be read. Restore it, or remove it and log in to each account again."
        ) from None


def load_logins(reader: Reader) -> dict[str, Login]:
    reader.watch(reader.workspace.logins_file)
    return read_logins(reader.workspace)


def write_logins(workspace: Workspace, logins: dict[str, Login]) -> None:
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    write_atomically(workspace.logins_file, msgspec.json.encode(logins) + b"\n", mode=0o600)
