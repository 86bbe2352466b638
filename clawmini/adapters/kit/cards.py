"""A request as posts: the whole of what would run, then the buttons, and later who answered and how it went."""

import asyncio
import re
from dataclasses import replace

from clawmini.adapters.platform import CARD_LINE_CHARACTERS, Card, Choice, Platform, Post, Upload
from clawmini.core import limits, text
from clawmini.core.errors import NotFound
from clawmini.core.events import Actor
from clawmini.core.request_kinds import KINDS, LASTING
from clawmini.core.state import Request
from clawmini.core.streams import chat_of
from clawmini.service.approvals import cards
from clawmini.service.approvals.kinds import pinned_at
from clawmini.service.runtime import Runtime
from clawmini.service.talk import outcomes
from clawmini.service.times import users_time

_DOORS = {"cli": "the terminal", "web": "the web app", "token": "a script"}
_FILE_ROOM_BYTES = limits.KIB


async def posts_of_request(runtime: Runtime, platform: Platform, request: Request) -> list[Post]:
    """The same pieces however far the request has come, so that the last can be edited in place."""
    filed, choices = request.filed, _choices(request)
    try:
        pinned = await pinned_at(runtime, request.stream, filed, request.opened)
        whole = await asyncio.to_thread(cards.card, runtime, filed, pinned, whole=True)
    except NotFound as missing:
        whole, choices = f"Request {request.id}\n{missing}", tuple(c for c in choices if c == "reject")
    title, _, body = whole.partition("\n")
    if len(title) > CARD_LINE_CHARACTERS:
        body = whole
    status = text.shorten(await _status(runtime, request), CARD_LINE_CHARACTERS)
    title = text.shorten(title, CARD_LINE_CHARACTERS)
    card = Card(request.id, chat_of(request.stream), title, status, choices, KINDS[filed.kind].verb)
    is_short = len(body) < limits.PIECES_OF_A_REPLY * 4 * limits.KIB
    if is_short and len(pieces := platform.split(body, "card")) <= limits.PIECES_OF_A_REPLY:
        posts = [Post(piece, "card", quiet=True) for piece in pieces]
    else:
        posts = _as_files(request.id, whole.encode(), platform.file_bytes - _FILE_ROOM_BYTES)
        posts.append(Post(f"All that would run is in {text.count(len(posts), 'file')} above. Read it first.", "card"))
    return [*posts[:-1], replace(posts[-1], card=card, quiet=False)]


def _as_files(request_id: str, whole: bytes, most: int) -> list[Post]:
    starts = range(0, len(whole), most)
    names = [f"request-{request_id}{f'-{at + 1}' if len(starts) > 1 else ''}.txt" for at in range(len(starts))]
    return [
        Post("", "literal", file=Upload(name, whole[start : start + most]), quiet=True)
        for name, start in zip(names, starts, strict=True)
    ]


def _choices(request: Request) -> tuple[Choice, ...]:
    if request.status != "pending":
        return ()
    return ("approve", *(scope for scope in KINDS[request.filed.kind].scopes[1:] if scope != "once"), "reject")


def _answerer(runtime: Runtime, actor: Actor | None, time: int | None) -> str:
    if actor is None or time is None:
        return ""
    return f" by you in {_DOORS.get(actor.door, actor.door.title())} at {users_time(runtime, time, '%H:%M')}"


async def _status(runtime: Runtime, request: Request) -> str:
    if request.status == "pending":
        lasting = "".join(f" Approve holds {LASTING[scope]}." for scope in KINDS[request.filed.kind].scopes[:1])
        return f"Waiting for your answer.{lasting}"
    who = _answerer(runtime, request.answered_by, request.answered_at)
    approved = f"Approved{who}{', with edits' if request.pinned != request.opened else ''}."
    if request.is_open:
        return f"{approved} Running."
    if request.status == "approved":
        return f"{approved} That holds {outcomes.lasting(runtime, request.scope, request.until)}."
    try:
        outcome = await outcomes.outcome_of(runtime, await runtime.log.entry(request.stream, request.last))
    except NotFound:
        return f"{request.status.title()}."
    if request.status == "rejected":
        return _line(f"Rejected{who}. {outcome.verdict.partition('. ')[2]}")
    if request.status in ("expired", "cancelled"):
        return _line(outcome.verdict)
    if request.status == "unknown":
        return f"{approved} Outcome unknown: it may or may not have taken effect, and will not be run again."
    code = "" if outcome.exit_code is None else f", with exit code {outcome.exit_code}"
    output = outcome.stdout if request.status == "succeeded" else outcome.stderr or outcome.stdout or outcome.error
    return _line(f"{approved} It {request.status}{code}. {f'Output: {output}' if output.strip() else ''}")


def _line(said: str) -> str:
    return text.visible(re.sub(r"\s+", " ", said[: 4 * CARD_LINE_CHARACTERS]).strip())
