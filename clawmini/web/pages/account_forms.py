"""The forms that add a calendar or a mailbox and, with `again`, log in to it anew."""

from typing import Any

from aiohttp import web
from multidict import MultiDict

from clawmini.api.http import RUNTIME, actor_of
from clawmini.config.accounts import CalendarAccount, Login
from clawmini.config.versions import check_unchanged
from clawmini.core.mail_providers import servers_of
from clawmini.core.tools import StarterKind
from clawmini.service.tools import account_admin
from clawmini.web import forms, rendering


class _Posted:
    def __init__(self, request: web.Request, form: MultiDict[str]) -> None:
        runtime = request.app[RUNTIME]
        self.runtime, self.actor, self.form = runtime, actor_of(request), form
        self.key, self.readers = self.typed("key"), list(filter(None, form.getall("reader", [])))
        self.old = account_admin.account_named(runtime, self.key) if form.get("again") else None
        if self.old:
            check_unchanged(runtime.workspace.integrations_file, form.get("version", ""))
        else:
            with forms.about("key"):
                account_admin.check_new(runtime, self.key, self.readers)

    def typed(self, field: str) -> str:
        return self.form.get(field, "").strip()

    def needed(self, field: str) -> str:
        if not self.typed(field):
            raise forms.Mistake(field, "This is needed. Fill it in.")
        return self.typed(field)

    def passwords(self) -> Login:
        """Spaces at its ends may belong to a password."""
        return {name: self.form[name] for name in ("password", "smtpPassword") if self.form.get(name)}

    async def save(self, kind: StarterKind, settings: dict[str, Any], login: Login) -> web.Response:
        settings = {name: value for name, value in settings.items() if value}
        if self.old:
            renewing = account_admin.Renewing(login, settings)
            saved = await account_admin.log_in_again(self.runtime, self.actor, self.key, renewing)
        else:
            adding = account_admin.Adding(self.key, kind, settings, login, self.readers)
            saved = await account_admin.add(self.runtime, self.actor, adding)
        return forms.done(" ".join([f"Connected {self.key}.", *saved["found"]]))


def _google_client(posted: _Posted) -> Any:
    from clawmini.integrations.calendar import oauth

    old = posted.old if isinstance(posted.old, CalendarAccount) else None
    secret = posted.typed("client_secret") if old else posted.needed("client_secret")
    return oauth.Client(posted.needed("client_id"), secret, old.api_base if old else None)


async def begin_google(request: web.Request) -> web.Response:
    from clawmini.integrations.calendar import oauth

    attempt = oauth.begin(_google_client(_Posted(request, await forms.read(request))))
    return forms.shown(rendering.render("google-login.html", attempt=attempt))


async def _google_login(posted: _Posted) -> Login:
    from clawmini.integrations.calendar import oauth
    from clawmini.service.tools import calendars

    client, attempt = _google_client(posted), oauth.Attempt("", posted.typed("state"), posted.typed("verifier"))
    if not attempt.verifier:
        raise forms.Mistake("client_id", "Press “Get the link to Google” first, and follow its steps.")
    with forms.about("address"):
        finishing = calendars.Finishing(client, attempt, posted.needed("address"), posted.key if posted.old else "")
        login = await calendars.finish_login(posted.runtime, finishing)
    return {**login, "clientSecret": secret} if (secret := posted.typed("client_secret")) else login


async def save_calendar(request: web.Request) -> web.Response:
    posted = _Posted(request, await forms.read(request))
    way, login = posted.typed("way"), posted.passwords()
    if way == "google":
        field, login = "address", await _google_login(posted)
        settings = {"google": posted.typed("google") or (not posted.old and "primary")}
        settings["clientId"] = posted.typed("client_id")
    elif way == "caldav":
        field, address = "caldav", posted.needed("caldav")
        settings = {"caldav": address if "://" in address else f"https://{address}", "user": posted.typed("user")}
    else:
        field, place = "ics", posted.needed("ics")
        settings = {"ics": place if "://" in place else str(posted.runtime.workspace.absolute(place))}
    with forms.about(field):
        return await posted.save("calendar", settings, login)


async def save_mailbox(request: web.Request) -> web.Response:
    posted = _Posted(request, await forms.read(request))
    posted.needed("password")
    settings: dict[str, str] = {}
    if not posted.old:
        settings = {
            name: posted.typed(name) for name in ("imap", "smtp", "user", "senderName", "caFile", "imapTls", "smtpTls")
        }
        with forms.about("address"):
            settings["address"] = address = posted.needed("address")
            imap, smtp = servers_of(address, posted.typed("provider"), settings["imap"], settings["smtp"])
        settings |= {"imap": imap or "", "smtp": smtp or ""}
        if not imap:
            raise forms.Mistake("imap", "The address does not tell its servers. Choose a provider, or name them.")
    with forms.about("password"):
        return await posted.save("mail", settings, posted.passwords())
