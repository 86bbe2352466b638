"""Agents: what each runs on, what it knows, and what it may do."""

import asyncio
import contextlib
from typing import Any, TypeVar, get_args
from urllib.parse import urlencode, urlsplit

from aiohttp import web
from multidict import MultiDict

from clawmini.agents import plans
from clawmini.agents.providers import provision
from clawmini.api.http import RUNTIME, actor_of
from clawmini.config import access_edits, chat_files, documents
from clawmini.config.agents import Agent, templates
from clawmini.config.permissions import STRICTNESS, RuleEntry
from clawmini.config.versions import check_unchanged, version_of
from clawmini.config.workspace import check_agent_id, check_chat_id
from clawmini.core.errors import Damaged, SettingsError
from clawmini.service.admin import agent_admin, skills
from clawmini.service.commands.grants import granted_in, take_from_the_settings
from clawmini.service.commands.sandbox import allow_in_settings
from clawmini.service.guard import permissions
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime
from clawmini.service.talk import chats, messages, receipts
from clawmini.web import forms, rendering

Choice = TypeVar("Choice")

routes = web.RouteTableDef()

_KINDS: tuple[access_edits.Kind, ...] = get_args(access_edits.Kind)


def _backends(runtime: Runtime, agent: Agent) -> list[dict[str, str]]:
    """Its own and then its fallbacks. Commands and whole addresses are left out, since people put passwords in them."""
    secrets = known_secrets(runtime, runtime.settings.current())
    return [
        {
            "driver": plan.driver or "",
            "model": secrets.redact(model) if isinstance(model := plan.env.get(plans.MODEL), str) else "",
            "server": urlsplit(plan.base_url).netloc.rpartition("@")[2],
        }
        for plan in plans.distinct(agent.file)
    ]


@routes.get("/agents")
async def show_all(request: web.Request) -> web.Response:
    runtime = request.app[RUNTIME]
    settings = runtime.settings.current()
    return await rendering.page(
        request,
        "agents.html",
        agents=agent_admin.listing(runtime.workspace, settings),
        backends={agent.id: _backends(runtime, agent)[0] for agent in settings.agents.values()},
        unconfined=settings.unconfined,
        templates=list(templates(runtime.workspace)),
    )


def _access(runtime: Runtime, agent: Agent) -> list[dict[str, Any]]:
    return [
        {"kind": kind, "entry": entry, "everyone": directory is None}
        for kind in _KINDS
        for directory in (agent.directory, None)
        for entry in access_edits.listed(runtime.workspace, directory, kind)
    ]


@routes.get("/agents/show")
async def show_one(request: web.Request) -> web.Response:
    runtime, workspace = request.app[RUNTIME], request.app[RUNTIME].workspace
    # The versions are read first, so that they are never newer than what the page shows.
    agent_id = check_agent_id(request.query.get("id", ""))
    files = {"agent": workspace.agent_file(agent_id), "settings": workspace.settings_file}
    files |= {"sandbox": workspace.sandbox_file, "permissions": workspace.permissions_file}
    versions = {name: version_of(path) for name, path in files.items()}
    settings, grants = runtime.settings.current(), []
    agent = settings.agent(agent_id)
    for chat_id in await chats.known(runtime):
        with contextlib.suppress(Damaged):  # Nothing runs there.
            granted = dict.fromkeys(await granted_in(runtime, chat_id))
            grants += [(chat_id, grant) for grant in granted if grant.agent == agent.id]
    try:
        access, access_problem = _access(runtime, agent), ""
    except SettingsError as error:
        access, access_problem = [], str(error)
    return await rendering.page(
        request,
        "agent.html",
        agent=agent,
        versions=versions,
        directory=workspace.relative(agent.directory),
        backends=_backends(runtime, agent),
        skills=await asyncio.to_thread(skills.overview, settings.manifest, agent),
        access=access,
        access_problem=access_problem,
        provider_domains=provision(agent, runtime.host_variables).domains if agent.is_confined else (),
        grants=grants,
        readable=settings.file.read_grants.get(agent.id, ()),
    )


async def _posted(request: web.Request) -> tuple[Runtime, Agent, MultiDict[str]]:
    runtime, form = request.app[RUNTIME], await forms.read(request)
    return runtime, runtime.settings.current().agent(form.get("agent", "")), form


def _one_of(form: MultiDict[str], field: str, choices: tuple[Choice, ...]) -> Choice:
    for choice in choices:
        if choice == form.get(field):
            return choice
    raise forms.Mistake(field, f"Choose one of: {', '.join(map(str, choices))}.")


@routes.post("/agents/add")
async def add(request: web.Request) -> web.Response:
    workspace, form = request.app[RUNTIME].workspace, await forms.read(request)
    template = _one_of(form, "template", tuple(templates(workspace)))
    with forms.about("name"):
        name = check_agent_id(form.get("name", "").strip())
        has_namesake = name in chat_files.chat_ids(workspace)
        await asyncio.to_thread(agent_admin.add, workspace, name, template=template)
    chat = f"The chat {name} is as it was: start a new one to talk to it." if has_namesake else "It has its own chat."
    return forms.done(f"Added {name}. {chat}", "/agents/show?" + urlencode({"id": name}))


@routes.post("/agents/model")
async def set_model(request: web.Request) -> web.Response:
    runtime, agent, form = await _posted(request)
    check_unchanged(runtime.workspace.agent_file(agent.id), form.get("version", ""))
    with forms.about("model"):
        model = {plans.MODEL: form.get("model", "").strip() or documents.REMOVE}
        agent_admin.update(runtime.workspace, agent.id, directory=None, env=model)
    return forms.done("Saved. It holds from the next turn.")


@routes.post("/agents/access")
async def change_access(request: web.Request) -> web.Response:
    runtime, agent, form = await _posted(request)
    check_unchanged(runtime.workspace.sandbox_file, form.get("version", ""))
    kind, entry = _one_of(form, "kind", _KINDS), form.get("entry", "").strip()
    directory = None if form.get("everyone") else agent.directory
    if form.get("remove"):
        access_edits.remove(runtime.workspace, directory, kind, [entry])
        return forms.done(f"Removed {entry}.")
    with forms.about("entry"):
        allow_in_settings(runtime, directory, kind, entry)
    return forms.done(f"Allowed {entry}.")


@routes.post("/agents/rule")
async def change_rule(request: web.Request) -> web.Response:
    runtime, agent, form = await _posted(request)
    check_unchanged(runtime.workspace.permissions_file, form.get("version", ""))
    command, whose = form.get("command", "").strip(), None if form.get("everyone") else agent
    if form.get("remove"):
        permissions.remove_rule(runtime.workspace, whose, command)
        return forms.done(f"Removed the rule for {command}.")
    action = _one_of(form, "decision", STRICTNESS)
    with forms.about("command"):
        permissions.set_rule(runtime.workspace, whose, RuleEntry(command, action))
    return forms.done(f"Saved the rule for {command}.")


@routes.post("/agents/revoke")
async def revoke(request: web.Request) -> web.Response:
    """What a chat has granted is taken back in that chat, as if the user had typed the command there."""
    runtime, agent, form = await _posted(request)
    name = form.get("name", "")
    if "chat" not in form:
        check_unchanged(runtime.workspace.settings_file, form.get("version", ""))
        take_from_the_settings(runtime, agent, name.lower())
        return forms.done(f"Revoked {name}.")
    await chats.require(runtime, chat_id := check_chat_id(form["chat"]))
    accepted = await messages.accept(runtime, actor_of(request), chat_id, messages.Incoming(f"/grants revoke {name}"))
    return forms.done((await receipts.receipt(runtime, chat_id, accepted, wait=False)).reply)
