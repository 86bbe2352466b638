"""`clawmini calendar`."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import click

from clawmini.core.errors import Refused
from clawmini_cli.client import Client, route
from clawmini_cli.dialogues import accounts
from clawmini_cli.output import json_option, show_json, show_list, warn

_WAYS = {
    "ics": "a file, or the iCal address that Google, Outlook and others give out. It is only read",
    "caldav": "Nextcloud, iCloud, Fastmail and other CalDAV servers",
    "google": "Google's API, with an OAuth client of your own",
}
_FLAGS_OF = {"ics": ["ics"], "caldav": ["user"], "google": ["client_file", "client_id", "calendar_id", "api_base"]}
_CLIENT = """\
Google needs an OAuth client of your own. At https://console.cloud.google.com, enable the Google Calendar API, publish
the consent screen, and make a client of the type "Desktop app"."""

_client_file = click.option("--client-file", metavar="FILE", help="For Google: the OAuth client's JSON.")


@click.group()
def calendar() -> None:
    """Let the assistant know your day. `clawmini routines enable morning` has it brief you."""


def _ics(given: str | None) -> str:
    question = "The file or address" + " (hidden, as an address is a secret)" * sys.stdin.isatty()
    typed = (accounts.secret(question) if given in (None, "-") else str(given)).strip()
    if found := re.match(r"(?i)file://(?:localhost)?(/.*)", typed):
        return unquote(found[1])
    if "://" not in typed:
        return os.path.abspath(os.path.expanduser(typed))
    if not re.match(r"(?i)(http|webcal)s?://[^/\s]", typed):
        raise Refused("That is no feed's address. Give one that starts with https:// or webcal://, or a file.")
    return typed


def _fault(**entry: Any) -> str | None:
    from clawmini.config.accounts import CalendarAccount

    return found[1] if (found := CalendarAccount(**entry).fault()) else None


def _with_scheme(address: str) -> str:
    return address if "://" in address else f"https://{address}"


def _refuse_other_flags(way: str, given: dict[str, Any]) -> None:
    for other, flags in _FLAGS_OF.items():
        if other != way and (flag := next(filter(given.get, flags), None)):
            raise Refused(f"--{flag.replace('_', '-')} is for {other} calendars, and this one is {way}. Leave it out.")


def _reminders(before: str | None, chat: str | None) -> dict[str, Any]:
    if before and before.strip().isdecimal():  # In a file it means seconds, which nobody wants here.
        raise Refused(f"--remind-before needs a unit. For minutes, write {before.strip()}m.")
    if problem := _fault(ics="any", remind_before=before):
        raise Refused(f"--remind-before: {problem}")
    if chat and not before:
        raise Refused("--remind-in needs --remind-before. Add that, such as --remind-before 10m.")
    if chat and chat not in (chats := [it["id"] for it in Client().get("/api/chats")]):
        raise Refused(f"There is no chat {chat!r} to remind you in. Choose from: {', '.join(chats)}.")
    return {"remindBefore": before, "remindIn": chat}


def _client_in(path: str) -> tuple[str, str]:
    try:
        client = json.loads(Path(path).expanduser().read_bytes())["installed"]
        return str(client["client_id"]), str(client["client_secret"])
    except OSError as error:
        raise Refused(f"{path} cannot be read ({error.strerror}). Name the file that Google gave you.") from None
    except (ValueError, KeyError, TypeError):
        raise Refused(f'{path} is not the JSON of a "Desktop app" client. Download that from Google.') from None


def _google(
    client_file: str | None, client_id: str | None, api_base: str | None, name: str = ""
) -> tuple[str, dict[str, str]]:
    """Return the client's id, and the login. A calendar that is there by `name` keeps its client's secret."""
    if client_file:
        client_id, secret = _client_in(client_file)
    else:
        if not client_id:
            warn(_CLIENT)
        client_id = client_id or accounts.answer_to("The client's id", "--client-file or --client-id")
        secret = "" if name else accounts.secret("The client's secret").strip()
    client = {"clientId": client_id, "clientSecret": secret, "apiBase": api_base}
    attempt = Client().post("/api/calendar/google/begin", client)
    warn(f"Open this in a browser, on any machine, and allow access:\n\n{attempt['url']}\n")
    warn("The browser then fails to load a page on 127.0.0.1. Copy that page's whole address.")
    address = click.prompt("Paste it here", err=True) if sys.stdin.isatty() else accounts.secret("That address")
    finishing = {"client": client, "attempt": attempt, "address": address, "name": name}
    login = Client().post("/api/calendar/google/finish", finishing)
    return client_id, {**login, "clientSecret": secret} if secret else login


def _way(given: dict[str, Any]) -> str:
    ways = [way for way in _WAYS if given[way]]
    if len(ways) > 1 or not (ways or sys.stdin.isatty()):
        raise Refused("Give one of --ics FILE_OR_URL, --caldav URL and --google.")
    if not ways:
        warn("\n".join(f"  {way:<8}{words}" for way, words in _WAYS.items()))
    return ways[0] if ways else str(click.prompt("Which kind?", type=click.Choice(list(_WAYS)), err=True))


@calendar.command()
@click.argument("name", required=False)
@click.option("--ics", metavar="FILE_OR_URL", help="Read an iCalendar file or feed. With '-', it asks for the address.")
@click.option("--caldav", metavar="URL", help="The address of a CalDAV server, or of one calendar there.")
@click.option("--user", help="For CalDAV. The password is asked for, or read from standard input.")
@click.option("--google", is_flag=True, help="Log in to Google.")
@_client_file
@click.option("--client-id", help="For Google. The secret is asked for, or read from standard input.")
@click.option("--calendar-id", metavar="ID", help="For Google: another than your main calendar.")
@click.option("--api-base", metavar="URL", help="For Google: a server that stands in for it.")
@click.option("--remind-before", metavar="LENGTH", help="Post a reminder this long before each event, such as 10m.")
@click.option("--remind-in", metavar="CHAT", help="Post it there, and not in the default chat.")
@accounts.readers_option
@json_option
def add(name: str | None, readers: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Add a calendar, if it can be read. On a terminal, it asks for what you leave out."""
    way = _way(given)
    _refuse_other_flags(way, given)
    settings, login = _reminders(given["remind_before"], given["remind_in"]), dict[str, str]()
    name = name or accounts.answer_to("A short name for it", "NAME", "calendar")
    chosen = accounts.choose_readers(name, readers)
    if way == "ics":
        settings["ics"] = _ics(given["ics"])
    elif way == "caldav":
        address = accounts.checked(
            given["caldav"], "The server's address", "--caldav", lambda it: _fault(caldav=_with_scheme(it))
        )
        settings["caldav"] = _with_scheme(address)
        settings["user"] = given["user"] or accounts.answer_to("User name", "--user", "") or None
        login = {"password": accounts.secret("The password")} if settings["user"] else {}
    else:
        settings["clientId"], login = _google(given["client_file"], given["client_id"], given["api_base"])
        settings |= {"google": given["calendar_id"] or "primary", "apiBase": given["api_base"]}
    accounts.add_account(name, "calendar", settings, login, chosen, as_json)


@calendar.command("login")
@click.argument("name", required=False)
@click.option("--ics", metavar="FILE_OR_URL", help="For a feed: its new address.")
@click.option("--user", help="For CalDAV: another user name.")
@_client_file
@json_option
def log_in(name: str | None, ics: str | None, user: str | None, client_file: str | None, as_json: bool) -> None:
    """Give a calendar a new password, address or login to Google. All else stays."""
    account = accounts.named("calendar", name)
    old, login = account["settings"], dict[str, str]()
    way = next(filter(old.get, _WAYS))
    _refuse_other_flags(way, {"ics": ics, "user": user, "client_file": client_file})
    if way == "ics":
        settings = {"ics": _ics(ics)}
    elif way == "caldav":
        settings = {"user": user or old.get("user") or accounts.answer_to("User name", "--user")}
        login = {"password": accounts.secret("The password")}
    else:
        client_id, login = _google(client_file, old.get("clientId"), old.get("apiBase"), account["name"])
        settings = {"clientId": client_id}
    accounts.log_in_again(account["name"], login, as_json, settings)


@calendar.command("list")
@click.argument("name", required=False)
@click.option("--from", "first", metavar="DATE", help="The first day, such as 2030-01-31. By default, today.")
@click.option(
    "--to", "last", metavar="DATE", help="The last day, which is included. By default, six days after the first."
)
@json_option
def list_events(name: str | None, first: str | None, last: str | None, as_json: bool) -> int:
    """List the events of one calendar or all, in your time zone. Exits 1 if one cannot be read."""
    found = Client().get(route("/api/calendar/events", **{"name": name, "from": first, "to": last}))
    events, is_mixed = found["events"], len({event["calendar"] for event in found["events"]}) > 1

    def line(event: dict[str, Any]) -> str:
        where = f" ({event['location']})" if "location" in event else ""
        return f"{event['when']:<26}  {event['title']}{where}" + (f" [{event['calendar']}]" if is_mixed else "")

    if events or not found["failures"]:
        shown = [{key: event[key] for key in ("title", "start", "end", "allDay")} for event in events]
        show_json(shown) if as_json else show_list(events, False, line, "There are no events in those days.")
    for kind, word in (("skipped", "Warning"), ("failures", "Error")):
        for problem in found[kind]:
            warn(f"{word}: {problem}")
    return int(bool(found["failures"]))


accounts.add_shared_commands(calendar, "calendar")
