"""A request as the pages show it. The words are those of the card that every door shows, only laid out."""

import asyncio
import re
from dataclasses import dataclass, field

from clawmini.core import card_layout, limits
from clawmini.core.content import Action, Content
from clawmini.core.events import Actor
from clawmini.core.request_kinds import KINDS, Facts
from clawmini.core.state import Request
from clawmini.core.streams import chat_of
from clawmini.service.approvals import cards, requests
from clawmini.service.approvals.kinds import pinned_by
from clawmini.service.runtime import Runtime
from clawmini.service.talk import outcomes
from clawmini.store.log import Lost
from clawmini.web import files

_DIGEST = re.compile(r", SHA-256 ([0-9a-f]{64})$")
_SAID_BY_THE_PAGE = ("Edit", "Expires")
_DOORS = {"cli": "the terminal", "web": "the web app", "token": "a script"}


@dataclass
class Row:
    """`block` is quoted text, and `cut` says how much of it is left out."""

    label: str
    value: str = ""
    block: list[str] = field(default_factory=list)
    cut: str = ""
    digest: str = ""
    file: files.Offered | None = None


@dataclass
class Card:
    request: Request
    chat: str
    facts: Facts
    title: str
    rows: list[Row]
    answerer: str
    outcome: outcomes.Outcome | None = None


def answerer(actor: Actor | None) -> str:
    if actor is None:
        return ""
    if actor.kind != "user":
        return "by a rule"
    name = f" ({actor.id})" if actor.id and actor.door != "web" else ""
    return f"by you in {_DOORS.get(actor.door, actor.door.title())}{name}"


def _rows(lines: list[str]) -> list[Row]:
    rows = []
    for label, value, below in card_layout.rows(lines):
        more = [line.strip() for line in below if line.startswith(card_layout.INDENT)]
        block = [line.removeprefix(card_layout.BAR) for line in below if line.startswith(card_layout.BAR)]
        cut = "".join(line.removeprefix(card_layout.CUT) for line in below if line.startswith(card_layout.CUT))
        beside, apart = ([], more) if label == "Directory" else (more, [])
        rows += [Row(label, " ".join([value.strip(), *beside]), block, cut.partition(":")[0]), Row("", " ".join(apart))]
    return [row for row in rows if (row.value or row.block) and row.label not in _SAID_BY_THE_PAGE]


def _laid_out(runtime: Runtime, request: Request, pinned: Content | None, *, whole: bool) -> tuple[str, list[Row]]:
    copies = {file.digest: file for file in pinned.copies()} if isinstance(pinned, Action) else {}
    offered = {digest: files.offered(runtime, file) for digest, file in copies.items()}
    is_short = sum(file.size for file in copies.values()) <= limits.WEB_CARD_BYTES
    whole = whole or (is_short and not any(file.is_image for file in offered.values()))
    title, *lines = cards.card(runtime, request.filed, pinned, whole=whole).split("\n")
    rows = _rows(lines)
    for row in rows:
        if row.label in ("File", "Script") and (found := _DIGEST.search(row.value)):
            row.value, row.digest = row.value[: found.start()], found[1]
            row.file = offered.get(row.digest)
    title = title.removeprefix(f"Request {request.id}: ")
    return title[:1].upper() + title[1:], rows


async def find(runtime: Runtime, typed_id: str) -> Request:
    request_id = requests.normal_id(typed_id)
    return await requests.find_request(runtime, request_id, await requests.chat_of_request(runtime, request_id))


async def card_of(runtime: Runtime, request: Request, *, whole: bool = False) -> Card:
    card = Card(request, chat_of(request.stream), KINDS[request.filed.kind], "", [], answerer(request.answered_by))
    try:
        pinned = await pinned_by(runtime, request)
        card.title, card.rows = await asyncio.to_thread(_laid_out, runtime, request, pinned, whole=whole)
        if not request.is_open:
            card.outcome = await outcomes.outcome_of(runtime, await runtime.log.entry(request.stream, request.last))
    except Lost as lost:
        card.title = card.title or f"A request for {request.filed.name}"
        card.rows.append(Row("Warning", str(lost)))
    return card
