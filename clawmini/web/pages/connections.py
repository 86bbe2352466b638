"""What clawmini is connected to: adapters, calendars, mailboxes, repositories and integrations."""

import asyncio
import shlex
from typing import Any
from urllib.parse import urlencode, urlsplit

from aiohttp import web
from multidict import MultiDict

from clawmini.adapters import pairing
from clawmini.adapters.enrolling import WHERE_TOKENS_COME_FROM, Enrolment, check_api_base, check_user_id
from clawmini.api.http import RUNTIME, actor_of
from clawmini.config.integrations import IntegrationEntry
from clawmini.config.versions import check_unchanged, version_of
from clawmini.config.workspace import check_name
from clawmini.core import limits
from clawmini.core.driver_names import DRIVER_NAMES
from clawmini.core.errors import NeedsConfirmation, NotFound
from clawmini.core.mail_providers import PROVIDERS
from clawmini.core.roles import ADAPTERS
from clawmini.core.tools import check_key, starter_list
from clawmini.service.admin import adapter_admin
from clawmini.service.monitoring import adapter_health, status
from clawmini.service.observing import observers
from clawmini.service.tools import accounts, gateway, integration_admin
from clawmini.web import forms, rendering, work
from clawmini.web.pages import account_forms

routes = web.RouteTableDef()
routes.post("/connections/calendar")(account_forms.save_calendar)
routes.post("/connections/google")(account_forms.begin_google)
routes.post("/connections/mail")(account_forms.save_mailbox)


def _server(entry: IntegrationEntry) -> str:
    """Without its arguments or its path, which may hold a password."""
    if entry.delegated_backend:
        return f"A connector of {entry.delegated_backend}"
    return urlsplit(entry.url).netloc.rpartition("@")[2] if entry.url else (entry.command or "").rpartition("/")[2]


@routes.get("/connections")
async def show(request: web.Request) -> web.Response:
    runtime = request.app[RUNTIME]
    versions = {name: version_of(runtime.workspace.adapter_file(name)) for name in ADAPTERS}
    versions["integrations"] = version_of(runtime.workspace.integrations_file)
    settings = runtime.settings.current()
    servers = {key: entry for key, entry in settings.integrations.items() if key not in settings.accounts}
    return await rendering.page(
        request,
        "connections.html",
        versions=versions,
        adapters=await adapter_health.of_all(runtime, await status.living(runtime)),
        token_sources=WHERE_TOKENS_COME_FROM,
        observers=await observers.listing(runtime),
        accounts=settings.accounts,
        readers={key: accounts.readers_of(runtime, key) for key in settings.accounts},
        integrations=[{"key": key, "server": _server(it), "paused": it.paused} for key, it in servers.items()],
        agents=sorted(settings.agents),
        providers=PROVIDERS,
        backends=DRIVER_NAMES,
    )


def _verb(form: MultiDict[str], *verbs: str) -> str:
    if form.get("verb") not in verbs:
        raise NotFound(f"That cannot be done here. Choose from: {', '.join(verbs)}.")
    return form["verb"]


# Adapters


@routes.post("/connections/add-adapter")
async def add_adapter(request: web.Request) -> web.Response:
    """It logs in again too. With no token the old one is kept, and so is the old user, unless `pair` is on."""
    workspace, form = request.app[RUNTIME].workspace, await forms.read(request)
    name, user, api_base = (form.get(field, "").strip() for field in ("name", "user", "api_base"))
    if name not in ADAPTERS:
        raise NotFound(f"There is no such adapter. Choose from: {', '.join(ADAPTERS)}.")
    for field, written, check in (("user", user, check_user_id), ("api_base", api_base, check_api_base)):
        if written:
            with forms.about(field):
                check(written)
    check_unchanged(path := workspace.adapter_file(name), version := form.get("version", ""))
    enrolment = Enrolment(workspace, name, api_base or None, None)
    token = form.get("token", "").strip() or enrolment.old_token
    with forms.about("token"):
        bot, link = await enrolment.identify(token)
    if known := user or (not form.get("pair") and enrolment.old_user):
        check_unchanged(path, version)
        enrolment.save(token, known)
        return forms.done(f"Saved. The bot is {bot}, and only the user {known} will be heard.")

    async def run(pairing_up: work.Work) -> None:
        code, values = pairing.new_code(), pairing_up.values

        def invite() -> None:
            values.update(bot=bot, link=link, code=code, sending=enrolment.link_that_sends(link, code))

        with enrolment.only_listener():
            sender = await enrolment.pair(
                token, code, limits.PAIRING_SECONDS, invite, lambda why: values.update(why=why)
            )
            check_unchanged(path, version)
            enrolment.save(token, sender)
        values["user"] = sender

    return await work.shown(await work.start(f"pair {name}", "Waiting for the code", "pairing.html", run))


@routes.post("/connections/adapter")
async def change_adapter(request: web.Request) -> web.Response:
    workspace, form = request.app[RUNTIME].workspace, await forms.read(request)
    changes = {
        "pause": (adapter_admin.pause, "{} is paused."),
        "restart": (adapter_admin.restart, "{} is starting."),
        "remove": (adapter_admin.remove, "{0} is removed. Its token holds until you revoke it on {0}."),
    }
    change, said = changes[_verb(form, *changes)]
    change(workspace, name := form.get("name", ""))
    return forms.done(said.format(name.title()))


# Repositories, and what calendars and mailboxes have in common with them


@routes.post("/connections/add-repository")
async def add_repository(request: web.Request) -> web.Response:
    form = await forms.read(request)
    name, ignored = form.get("name", "").strip(), form.get("ignored", "").replace(",", " ").split()
    if name:
        with forms.about("name"):
            check_name("observer name", name)
    with forms.about("path"):
        added = await observers.add_git(
            request.app[RUNTIME], actor_of(request), form.get("path", "").strip(), name, ignored
        )
    return forms.done(f"Watching {added.name}.")


@routes.post("/connections/observer")
async def change_observer(request: web.Request) -> web.Response:
    runtime, form = request.app[RUNTIME], await forms.read(request)
    name, verb = form.get("name", ""), _verb(form, "poll", "pause", "resume", "remove")
    if verb == "poll":
        [polled] = await observers.poll_now(runtime, name or "?")
        return forms.done(f"{name} is failing." if polled.problem else f"Polled {name}: {polled.observations} new.")
    if verb != "remove":
        await observers.set_paused(runtime, name, verb == "pause")
    elif name in runtime.settings.current().accounts:
        await integration_admin.remove(runtime, actor_of(request), name)
    else:
        await observers.remove(runtime, actor_of(request), name)
    return forms.done(f"{name} is {verb}d.")


# Integrations


def _pairs(form: MultiDict[str], field: str, between: str) -> dict[str, str]:
    parted = [line.partition(between) for line in form.get(field, "").splitlines() if line.strip()]
    if not all(found for _, found, _ in parted):
        raise forms.Mistake(field, f"Each line needs a name and a value, with {between} between them.")
    return {name.strip(): value.strip() for name, _, value in parted}


def _server_settings(form: MultiDict[str]) -> tuple[str, dict[str, Any]]:
    """With the field that names the server."""
    if form.get("way") == "url":
        return "url", {"url": form.get("url", "").strip(), "headers": _pairs(form, "headers", ":")}
    if form.get("way") == "backend":
        return "backend", {"delegatedBackend": form.get("backend"), "connector": form.get("connector", "").strip()}
    try:
        program, *arguments = shlex.split(form.get("command", ""))
    except ValueError:
        raise forms.Mistake("command", "That command is empty, or a quote in it is not closed.") from None
    return "command", {"command": program, "args": arguments, "env": _pairs(form, "env", "=")}


@routes.post("/connections/add-integration")
async def add_integration(request: web.Request) -> web.Response:
    """With `replace`, it gives an integration a new server or new credentials, and keeps its lists."""
    runtime, form = request.app[RUNTIME], await forms.read(request)
    with forms.about("key"):
        key, replaces = check_key(form.get("key", "").strip()), bool(form.get("replace"))
    if replaces:
        check_unchanged(runtime.workspace.integrations_file, form.get("version", ""))
    elif key in runtime.settings.current().integrations:
        raise forms.Mistake("key", f"There is an integration {key} already. Choose another name.")
    field, server = _server_settings(form)
    settings = {name: value for name, value in {**server, "kind": form.get("kind")}.items() if value}
    with forms.about(field):
        adding = integration_admin.Adding(key=key, settings=settings, replace=replaces)
        await integration_admin.add(runtime, actor_of(request), adding)
    return forms.done("Saved. Look over what its tools may do.", "/connections/tools?" + urlencode({"key": key}))


@routes.post("/connections/integration")
async def change_integration(request: web.Request) -> web.Response:
    runtime, form = request.app[RUNTIME], await forms.read(request)
    key, verb = form.get("key", ""), _verb(form, "pause", "resume", "remove")
    if verb == "remove":
        await integration_admin.remove(runtime, actor_of(request), key)
    else:
        await integration_admin.set_paused(runtime, key, paused=verb == "pause")
    return forms.done(f"{key} is {verb}d.")


@routes.get("/connections/health")
async def show_health(request: web.Request) -> web.Response:
    """Apart from the page, since it starts the integration's server."""
    runtime = request.app[RUNTIME]
    shown = await asyncio.shield(integration_admin.show(runtime, request.query.get("key", "")))
    return rendering.fragment("integration-health.html", shown=shown, now=runtime.clock())


@routes.get("/connections/tools")
async def show_tools(request: web.Request) -> web.Response:
    runtime, key = request.app[RUNTIME], request.query.get("key", "")
    version, entry = version_of(runtime.workspace.integrations_file), gateway.entry_of(runtime, key)
    return await rendering.page(
        request,
        "integration.html",
        version=version,
        shown=await asyncio.shield(integration_admin.show(runtime, key)),
        server=entry.account.place if entry.account else _server(entry),
        is_account=entry.account is not None,
        starter=starter_list(entry.account.kind if entry.account else entry.kind, None),
        backends=DRIVER_NAMES,
    )


@routes.post("/connections/tools")
async def switch_tools(request: web.Request) -> web.Response:
    runtime, form = request.app[RUNTIME], await forms.read(request)
    key, offered = form.get("key", ""), set(form.getall("tool", []))
    on, asking, sensitive = (set(form.getall(switch, [])) for switch in ("on", "asks", "sensitive"))
    tools = (await integration_admin.show(runtime, key))["tools"]
    check_unchanged(runtime.workspace.integrations_file, form.get("version", ""))
    moves = integration_admin.Moves(confirmed=bool(form.get("confirmed")))
    for name, tool in ((tool["name"], tool) for tool in tools if tool["name"] in offered):
        action = "deny" if name not in on else "ask" if name in asking else "allow"
        if action != tool["action"] or tool["rule"] == "new tool":
            getattr(moves, action).append(name)
        if (name in sensitive) != tool["sensitive"]:
            (moves.insensitive if tool["sensitive"] else moves.sensitive).append(name)
    try:
        await integration_admin.move(runtime, actor_of(request), key, moves)
    except NeedsConfirmation:
        consequence = "No tool would be off, so an agent could send or delete with it."
        raise forms.Mistake("confirmed", f"{consequence} To confirm that, turn this on and save again.") from None
    return forms.done("Saved. It holds from the next call.")
