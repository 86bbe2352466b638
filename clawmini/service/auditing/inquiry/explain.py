"""The receipt for one action: what led to it, what was asked and answered, and what came of it.

It follows indexes and links, and reads no further than one turn reaches, so a long history does not slow it down.
"""

import asyncio
import contextlib
from dataclasses import dataclass, field
from typing import Any

import msgspec

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.content import Action, Content
from clawmini.core.errors import Damaged, NotFound
from clawmini.core.state import Request
from clawmini.core.streams import chat_of, chat_stream, is_chat
from clawmini.service.approvals import cards, pinning, requests
from clawmini.service.approvals.kinds import kind_of
from clawmini.service.auditing.inquiry import deliveries, wording
from clawmini.service.auditing.inquiry.deliveries import Delivery
from clawmini.service.auditing.inquiry.places import is_event_id, place_of
from clawmini.service.auditing.inquiry.reading import Reading
from clawmini.service.auditing.inquiry.times import local_time
from clawmini.service.auditing.inquiry.wording import Json
from clawmini.service.runtime import Runtime
from clawmini.store.entries import Entry
from clawmini.store.log import PAGE, Lost

_EARLIER_STEPS = 20
_FIRST_LOOK = 16


class PinnedFile(msgspec.Struct):
    """`name` is the placeholder's, and None for a script."""

    name: str | None
    path: str
    size: int
    digest: str


class TurnReceipt(msgspec.Struct, rename="camel"):
    """`messages` are what the agent had been given, and `requests` those that it filed."""

    id: int
    messages: list[Json]
    queued: Json | None
    started: Json | None
    ended: Json | None
    requests: list[Json]


class Answer(msgspec.Struct, rename="camel"):
    """`typed` is the chat command that gave it, if one did."""

    verdict: str
    by: e.Actor
    time: str
    scope: e.Scope | None
    event: Json | None
    typed: Json | None


class RequestReceipt(msgspec.Struct, rename="camel"):
    """`definition` is the policy as it then stood in the blob `rules`. With no `card`, nobody was asked."""

    id: str
    kind: str
    policy: str
    status: str
    rule: str
    rules: str
    destinations: tuple[str, ...]
    opened: Json | None
    definition: Json | None = None
    command: list[str] | None = None
    files: list[PinnedFile] = []
    card: str | None = None
    edited_card: str | None = None
    answer: Answer | None = None
    started: Json | None = None
    result: Json | None = None
    told: TurnReceipt | None = None


class Receipt(msgspec.Struct, rename="camel"):
    """`earlier` leads back to the user's own message, oldest first. `gaps` says what was erased or lost."""

    id: str
    chat_id: str | None
    event: Json | None
    earlier: list[Json]
    turn: TurnReceipt | None
    request: RequestReceipt | None
    deliveries: list[Delivery]
    gaps: list[str]


@dataclass
class _Course:
    """One turn's events. `taken` numbers the turns that were handed to it as it ran, by the event that did that."""

    queued: Entry | None = None
    started: Entry | None = None
    ended: Entry | None = None
    taken: dict[int, int] = field(default_factory=dict)
    requests: list[Entry] = field(default_factory=list)


def _turn_of(entry: Entry) -> int | None:
    turn = getattr(entry.record.event, "turn", None)
    return turn if isinstance(turn, int) and turn and is_chat(entry.record.stream) else None


class _Explanation:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._runtime = reading.runtime
        self._gaps: dict[str, None] = {}
        self._sources: dict[int, tuple[str, Entry]] = {}
        self._heard: list[Delivery] = []

    async def _entry(self, stream: str, seq: int) -> Entry | None:
        try:
            return await self._runtime.log.entry(stream, seq)
        except Lost as lost:
            self._gaps[str(lost.flaw)] = None
            return None

    async def _cause(self, entry: Entry | None) -> Entry | None:
        return await self._entry(*place_of(entry.record.cause)) if entry and entry.record.cause else None

    def _shown(self, entry: Entry) -> Json:
        shown = self._reading.described(entry)
        if "problem" in shown:
            self._gaps[f"event {shown['id']}: {shown['problem']}"] = None
        return {**shown, **wording.in_full(entry.record, shown["content"])}

    def _any(self, entry: Entry | None) -> Json | None:
        return self._shown(entry) if entry else None

    def _delivered_as(self, what: str, entry: Entry | None) -> None:
        if entry:
            self._sources.setdefault(entry.record.seq, (what, entry))

    async def _still_waits(self, stream: str, turn: int) -> bool:
        with contextlib.suppress(Damaged):
            chat = await self._runtime.journal.state(chat_stream(chat_of(stream)))
            return any(waiting.id == turn for waiting in chat.queued)
        return False

    async def _course(self, stream: str, turn: int) -> _Course:
        """Empty if the event `turn` called for none: a turn is queued in the same append as that event."""
        course, log = _Course(), self._runtime.log
        seq, count, time, end = turn, _FIRST_LOOK, None, await log.last_seq(stream)
        while seq <= min(end, turn + limits.EXPLAINED_EVENTS):
            for entry in await log.page(stream, seq, seq + count - 1):
                if not isinstance(entry, Entry):
                    continue
                record, event, time = entry.record, entry.record.event, time or entry.record.time
                if course.queued is None and record.time != time:
                    return course
                if isinstance(event, e.TurnDropped) and record.cause == e.event_id(stream, turn):
                    course.taken |= {record.seq: event.turn} if event.reason == "delivered" else {}
                if _turn_of(entry) != turn:
                    continue
                if isinstance(event, e.TurnQueued):
                    course.queued = entry
                    if await self._still_waits(stream, turn):
                        return course
                elif isinstance(event, e.TurnStarted):
                    course.started = entry
                elif isinstance(event, e.RequestOpened):
                    course.requests.append(entry)
                elif isinstance(event, e.TurnEnded | e.TurnDropped):
                    course.ended = entry
                    return course
            seq, count = seq + count, PAGE
        if seq <= end:
            self._gaps[f"turn {turn} did not end within {limits.EXPLAINED_EVENTS:,} events"] = None
        return course

    async def _turn(self, stream: str, turn: int, before: int | None) -> tuple[TurnReceipt | None, list[Entry]]:
        """With the messages that it had been given before the event `before`."""
        course = await self._course(stream, turn)
        if course.queued is None or not isinstance(queued := course.queued.record.event, e.TurnQueued):
            return None, []
        taken = [seq for at, seq in course.taken.items() if before is None or at < before]
        given = [entry for seq in (*queued.prompts, *taken) if (entry := await self._entry(stream, seq))]
        self._delivered_as("reply", course.ended)
        receipt = TurnReceipt(
            id=turn,
            messages=[self._shown(entry) for entry in given],
            queued=self._shown(course.queued),
            started=self._any(course.started),
            ended=self._any(course.ended),
            requests=[self._shown(entry) for entry in course.requests],
        )
        return receipt, given

    async def _what_led_to(self, entry: Entry) -> Entry | None:
        stream, event = entry.record.stream, entry.record.event
        if isinstance(event, e.RequestEvent) and not isinstance(event, e.RequestOpened):
            with contextlib.suppress(NotFound):
                return await self._entry(stream, (await self._reading.request(event.request, stream)).opened)
        if (turn := _turn_of(entry)) and turn < entry.record.seq:
            return await self._entry(stream, turn)
        return await self._cause(entry)

    async def _earlier(self, entry: Entry | None) -> list[Json]:
        found: list[Json] = []
        while entry and len(found) < _EARLIER_STEPS:
            if entry := await self._what_led_to(entry):
                found.append(self._shown(entry))
        return found[::-1]

    async def _definition(self, filed: e.RequestOpened) -> Any:
        try:
            rules = msgspec.json.decode(await asyncio.to_thread(self._runtime.blobs.get, filed.rules))
        except NotFound:
            self._gaps[f"the stored rules {filed.rules} are missing or were changed"] = None
            return None
        return rules.get("policies", {}).get(filed.name)

    def _pinned(self, entry: Entry | None, filed: e.RequestOpened) -> Content | None:
        """That it is gone shows among the gaps."""
        content = kind_of(filed.kind).content
        if content is None or entry is None or "problem" in self._shown(entry):
            return None
        return self._runtime.log.content(entry, content)

    async def _add_what_was_asked(self, receipt: RequestReceipt, request: Request, opened: Entry | None) -> None:
        runtime, filed = self._runtime, request.filed
        pinned = self._pinned(opened, filed)
        if filed.kind == "policy":
            receipt.definition = await self._definition(filed)
        if filed.rule == "ask" and (pinned or kind_of(filed.kind).content is None):
            receipt.card = await asyncio.to_thread(cards.card, runtime, filed, pinned)
        if request.pinned != request.opened:
            pinned = self._pinned(await self._entry(request.stream, request.pinned), filed)
            receipt.edited_card = await asyncio.to_thread(cards.card, runtime, filed, pinned) if pinned else None
        if isinstance(pinned, Action):
            receipt.command = pinning.command_words(runtime, request.id, pinned)
            files = [*pinned.files.items(), *((None, script.file) for script in pinned.scripts)]
            receipt.files = [PinnedFile(name, file.path, file.size, file.digest) for name, file in files]

    async def _add_what_followed(self, receipt: RequestReceipt, request: Request) -> None:
        """Back from the request's last event: the end of a run names its start, and that names the approval."""
        entry = last = await self._entry(request.stream, request.last)
        if not request.is_open:
            receipt.result = self._any(last)
            self._delivered_as("result", last)
            receipt.told, _ = await self._turn(request.stream, request.last, None)
        if entry and isinstance(entry.record.event, e.ActionEnded):
            entry = await self._cause(entry)
        if entry and isinstance(entry.record.event, e.ActionStarted):
            receipt.started, entry = self._shown(entry), await self._cause(entry)
        if request.answered_by and request.answered_at:
            answer = entry if entry and isinstance(entry.record.event, e.RequestApproved | e.RequestRejected) else None
            typed = await self._cause(answer)
            receipt.answer = Answer(
                verdict="rejected" if request.status == "rejected" else "approved",
                by=request.answered_by,
                time=local_time(request.answered_at, self._reading.zone),
                scope=request.scope,
                event=self._any(answer),
                typed=self._any(typed) if typed and isinstance(typed.record.event, e.MessageReceived) else None,
            )
            self._delivered_as("answer", answer)

    async def _request(self, request: Request) -> RequestReceipt:
        filed, opened = request.filed, await self._entry(request.stream, request.opened)
        receipt = RequestReceipt(
            request.id, filed.kind, filed.name, request.status, filed.rule, filed.rules, filed.destinations, None
        )
        receipt.opened = self._any(opened)
        self._delivered_as("card", opened if filed.rule == "ask" else None)
        await self._add_what_was_asked(receipt, request, opened)
        await self._add_what_followed(receipt, request)
        return receipt

    async def _receipt(self, name: str, stream: str, asked: Entry | None, **parts: Any) -> Receipt:
        found = await deliveries.of(self._reading, list(self._sources.values()))
        chat_id, event = chat_of(stream) if is_chat(stream) else None, self._any(asked)
        return Receipt(name, chat_id, event, **parts, deliveries=[*self._heard, *found], gaps=list(self._gaps))

    async def _origin(self, stream: str, turn: int | None, before: int | None, otherwise: Entry | None) -> Json:
        receipt, given = await self._turn(stream, turn, before) if turn else (None, [])
        for message in given[:1]:
            self._heard = await deliveries.heard(self._reading, message)
        return {"turn": receipt, "earlier": await self._earlier(given[0] if given else otherwise)}

    async def of_request(self, request: Request, asked: Entry | None = None) -> Receipt:
        origin = await self._origin(request.stream, request.filed.turn, request.opened, None)
        receipt = await self._request(request)
        return await self._receipt(request.id, request.stream, asked, **origin, request=receipt)

    async def of_event(self, asked: Entry) -> Receipt:
        """An adapter's event is explained by the one that it is about."""
        about, entry = asked.record.event, asked
        if isinstance(about, e.DeliveryStarted | e.DeliveryEnded | e.MessageHeard):
            source = about.stored if isinstance(about, e.MessageHeard) else about.source
            entry = (is_event_id(source) and await self._entry(*place_of(source))) or asked
        record, event = entry.record, entry.record.event
        if isinstance(event, e.RequestEvent | e.CardUpdated):
            stream = await self._runtime.log.stream_of_request(event.request) or record.stream
            return await self.of_request(await self._reading.request(event.request, stream), asked)
        turn = _turn_of(entry)
        calls_for_one = record.seq if is_chat(record.stream) else None
        origin = await self._origin(record.stream, turn or calls_for_one, record.seq if turn else None, entry)
        if not isinstance(event, e.TurnEnded):
            self._delivered_as("event", entry)
        return await self._receipt(asked.record.id, record.stream, asked, **origin, request=None)


async def explain(runtime: Runtime, typed_id: str) -> Receipt:
    """`typed_id` is a request's or an event's."""
    reading = Reading(runtime)
    if is_event_id(typed_id):
        return await _Explanation(reading).of_event(await reading.entry(typed_id))
    request_id = requests.normal_id(typed_id)
    stream = await runtime.log.stream_of_request(request_id)
    if stream is None and (damage := next(iter(runtime.log.archive.damaged.values()), None)):
        raise NotFound(f"No request {request_id} can be read, but {damage}. `clawmini audit verify` says more.")
    if stream is None:
        raise NotFound(
            f"There is no request or event {typed_id[:80]!r}. Give a request's id (`clawmini requests list --all`), "
            "or an event's, such as chat:main/12, from the timeline (`clawmini audit log`)."
        )
    return await _Explanation(reading).of_request(await reading.request(request_id, stream))
