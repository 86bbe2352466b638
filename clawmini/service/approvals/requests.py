"""The user's side of requests: finding, reading and answering them."""

import asyncio
import re
from collections.abc import Callable
from typing import Literal

import msgspec
import structlog

from clawmini.core import requests, text
from clawmini.core.content import Action, Content, File
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, Damaged, NotFound, Refused
from clawmini.core.events import Actor, Scope
from clawmini.core.request_kinds import KINDS, LASTING
from clawmini.core.state import Chat, Request, RequestStatus
from clawmini.core.streams import chat_of, chat_stream
from clawmini.sandbox.secrets import REDACTED
from clawmini.service.approvals import cards, pinning
from clawmini.service.approvals.kinds import kind_of, pinned_by
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime
from clawmini.service.talk.outcomes import Outcome, outcome_of
from clawmini.service.times import timestamp
from clawmini.store.log import Erased, Lost

logger = structlog.get_logger()

_TIME = re.compile(r"([0-9]{1,9}) ?(s|seconds?|m|min|minutes?|h|hours?|d|days?)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Which = RequestStatus | Literal["all"]


class Summary(msgspec.Struct, rename="camel"):
    id: str
    chat_id: str
    agent_id: str
    subagent_id: str | None
    kind: str
    policy: str
    args: list[str]
    status: RequestStatus
    created_at: str
    expires_at: str
    answered_by: Actor | None
    answered_at: str | None


class Details(Summary):
    command: list[str]
    directory: str | None
    files: dict[str, File]
    card: str
    outcome: Outcome | None


def normal_id(typed: str) -> str:
    return text.visible(typed.strip().upper()[:32])


async def chat_of_request(runtime: Runtime, request_id: str) -> str:
    stream = await runtime.log.stream_of_request(request_id)
    if stream is None:
        raise NotFound(f"There is no request {request_id}. `clawmini requests list` shows the open ones.")
    return chat_of(stream)


async def find_request(runtime: Runtime, request_id: str, chat_id: str) -> Request:
    """From the chat's own state if it is recent, and from the view if not."""
    stream = chat_stream(chat_id)
    if request := (await runtime.journal.state(stream)).request(request_id):
        return request
    await runtime.views.catch_up()
    for request in await runtime.views.requests([request_id]):
        if request.stream == stream.name and not request.is_open:
            return request
    raise NotFound(f"The chat {chat_id} has no request {request_id}. /pending lists the open ones.")


async def _words(runtime: Runtime, request: Request) -> list[str]:
    try:
        return kind_of(request.filed.kind).words(request.filed, await pinned_by(runtime, request))
    except Lost:
        return []


async def summary(runtime: Runtime, request: Request) -> Summary:
    filed = request.filed
    return Summary(
        id=request.id,
        chat_id=chat_of(request.stream),
        agent_id=filed.agent,
        subagent_id=filed.subagent.id if filed.subagent else None,
        kind=filed.kind,
        policy=filed.name,
        args=await _words(runtime, request),
        status=request.status,
        created_at=timestamp(request.filed_at),
        expires_at=timestamp(filed.expires_at),
        answered_by=request.answered_by,
        answered_at=timestamp(request.answered_at) if request.answered_at else None,
    )


async def _outcome(runtime: Runtime, request: Request) -> Outcome | None:
    if request.is_open:
        return None
    try:
        return await outcome_of(runtime, await runtime.log.entry(request.stream, request.last))
    except Erased as erased:
        verdict = f"Request {request.id} has ended ({request.status}). {erased}"
        return Outcome(request.id, request.status, verdict, verdict)


async def show(runtime: Runtime, typed_id: str) -> Details:
    request_id = normal_id(typed_id)
    request = await find_request(runtime, request_id, await chat_of_request(runtime, request_id))
    summarized, outcome = msgspec.structs.asdict(await summary(runtime, request)), await _outcome(runtime, request)
    try:
        pinned = await pinned_by(runtime, request)
    except Erased as erased:
        card = f"{cards.title(request.filed, 'for something that was erased')}\n{erased}"
        return Details(**summarized, command=[], directory=None, files={}, card=card, outcome=outcome)
    action = pinned if isinstance(pinned, Action) else None
    return Details(
        **summarized,
        command=pinning.command_words(runtime, request.id, action) if action else [],
        directory=action.directory if action else None,
        files=kind_of(request.filed.kind).files(pinned),
        card=await asyncio.to_thread(cards.card, runtime, request.filed, pinned, whole=True),
        outcome=outcome,
    )


async def listing(runtime: Runtime, which: Which, chat_id: str | None, limit: int) -> list[Summary]:
    """Newest first."""
    await runtime.views.catch_up()
    found: list[Request] = []
    if which == "pending":
        for name in {chat_id} if chat_id else set((await runtime.views.pending()).values()):
            try:
                found += (await runtime.journal.state(chat_stream(name))).pending
            except Damaged:
                if chat_id:
                    raise
        found.sort(key=lambda request: (request.filed_at, request.opened), reverse=True)
    else:
        async for request in runtime.views.newest_requests():
            if len(found) == limit:
                break
            if which in ("all", request.status) and chat_id in (None, chat_of(request.stream)):
                found.append(request)
    return [await summary(runtime, request) for request in found[:limit]]


class Approval:
    """One approval, from any door: `decide` goes into the append, and `afterwards` follows once that is stored.

    `scope` is a scope's name, or a time such as `2h`.
    """

    def __init__(self, runtime: Runtime, request_id: str, scope: str | None, edited: Content | None = None) -> None:
        self._runtime = runtime
        self._id = request_id
        self._scope = scope
        self._edited = edited
        self._afterwards: Callable[[], None] | None = None

    def decide(self, chat: Decision[Chat], cause: int | None = None) -> bool:
        self._afterwards, request = None, chat.state.requests.get(self._id)
        if request is None or request.status != "pending" or request.filed.expires_at <= chat.now:
            return requests.approve(chat, self._id)  # It says why not.
        scope, seconds = _lasting(self._scope)
        afterwards = kind_of(request.filed.kind).approving(self._runtime, request.filed, scope)
        is_in_time = requests.approve(chat, self._id, self._edited, cause, scope, seconds)
        self._afterwards = afterwards
        return is_in_time

    def afterwards(self) -> None:
        if self._afterwards:
            self._afterwards()


def is_scope(word: str) -> bool:
    return word.lower() in LASTING or bool(_TIME.fullmatch(word.lower()))


def _lasting(word: str | None) -> tuple[Scope | None, int]:
    if word and (time := _TIME.fullmatch(word.lower())):
        return "timed", int(time[1]) * _SECONDS[time[2][0]]
    scope = next((scope for scope in LASTING if word and scope == word.lower()), None)
    if word and not scope:
        raise Refused(f"{word[:40]!r} is not a scope. Write once, session, always, or a time such as 30m, 2h or 7d.")
    return scope, requests.DEFAULT_GRANT_SECONDS


async def _answerable(runtime: Runtime, typed_id: str, chat_id: str | None) -> Request:
    request_id = normal_id(typed_id)
    chat_id = chat_id or await chat_of_request(runtime, request_id)
    request = (await runtime.journal.state_as_heard(chat_stream(chat_id))).requests.get(request_id)
    request = request or await find_request(runtime, request_id, chat_id)
    if request.status != "pending":
        raise requests.already_answered(request)
    return request


async def _answer(runtime: Runtime, actor: Actor, request: Request, rule: Callable[[Decision[Chat]], bool]) -> Summary:
    def answer(chat: Decision[Chat]) -> tuple[bool, Request | None]:
        return rule(chat), chat.state.request(request.id)

    in_time, answered = await runtime.journal.decide(chat_stream(chat_of(request.stream)), actor, answer)
    assert answered is not None
    logger.info("request_answered", chat=chat_of(request.stream), request=request.id, status=answered.status)
    if not in_time:
        raise Conflict(f"Request {request.id} has expired. Nothing ran, and the agent has been told.")
    return await summary(runtime, answered)


async def _edited(
    runtime: Runtime, request: Request, args: list[str] | None, files: dict[str, bytes]
) -> Content | None:
    filed, kind = request.filed, kind_of(request.filed.kind)
    if not KINDS[filed.kind].editable:
        instead = "use /sandbox allow for a part" if filed.destinations else "tell the agent what you want"
        raise Refused(f"Request {request.id} has nothing to edit. Reject it, and {instead}.")
    if KINDS[filed.kind].is_command and args is not None and (len(args) != 1 or not args[0].strip()):
        raise Refused("Give the whole command as one argument, such as 'git push origin main'.")
    pinned = await pinned_by(runtime, request)
    edited: Content | None = await asyncio.to_thread(kind.edit, runtime, filed, pinned, args, files)
    if edited:
        await kind.check(runtime, edited)
    return edited


async def approval_of_another_command(runtime: Runtime, typed_id: str, chat_id: str, command: str) -> Approval:
    """For a staged command that the user has written anew in a message, from which secrets are already gone."""
    request = await _answerable(runtime, typed_id, chat_id)
    if not KINDS[request.filed.kind].is_command:
        raise Refused(
            f"/edit is for a staged command. On the server, try `clawmini requests approve {request.id} --edit`."
        )
    if REDACTED in command:
        raise Refused("The command holds a configured secret, which may not enter the log. Leave it out.")
    return Approval(runtime, request.id, None, await _edited(runtime, request, [command], {}))


async def approve(
    runtime: Runtime,
    actor: Actor,
    typed_id: str,
    chat_id: str | None,
    args: list[str] | None,
    files: dict[str, bytes],
    scope: str | None = None,
) -> Summary:
    request = await _answerable(runtime, typed_id, chat_id)
    edited = await _edited(runtime, request, args, files) if args is not None or files else None
    approval = Approval(runtime, request.id, scope, edited)
    approved = await _answer(runtime, actor, request, approval.decide)
    approval.afterwards()
    return approved


async def reject(runtime: Runtime, actor: Actor, typed_id: str, chat_id: str | None, reason: str) -> Summary:
    request = await _answerable(runtime, typed_id, chat_id)
    reason = known_secrets(runtime, runtime.settings.current()).redact(" ".join(reason.splitlines()).strip())
    return await _answer(runtime, actor, request, lambda chat: requests.reject(chat, request.id, reason))


async def closed(runtime: Runtime, chat_id: str, request_id: str) -> Request:
    """Wait for the request's final state."""
    await runtime.journal.state(chat_stream(chat_id))
    await runtime.journal.until(chat_stream(chat_id), lambda chat: request_id not in chat.requests)
    return await find_request(runtime, request_id, chat_id)
