"""A chat's transcript in stretches. Each reads a bounded number of events, however long the chat is."""

import asyncio
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from clawmini.core import events as e
from clawmini.core import limits, text
from clawmini.core.content import Message
from clawmini.core.errors import NotFound
from clawmini.core.streams import chat_stream
from clawmini.service.approvals import requests
from clawmini.service.runtime import Runtime
from clawmini.service.talk import transcript
from clawmini.service.talk.transcript import Line
from clawmini.store.entries import Entry
from clawmini.web import cards
from clawmini.web.files import Offered, offered

Shape = Literal["user", "agent", "notice", "activity", "debug", "card"]

_SHOWN_CHARACTERS = {"user": 10_000, "agent": 20_000}
_FOLDED_CHARACTERS = 4000
_AROUND_A_FIND = 70


@dataclass
class Item:
    """`text` is all of the line's text but for `cut` characters."""

    shape: Shape
    line: Line
    text: str = ""
    label: str = ""
    cut: int = 0
    files: list[Offered] = field(default_factory=list)
    card: cards.Card | None = None


class Stretch(NamedTuple):
    """Oldest first. If it stopped short, the rest is before the event `older`."""

    items: list[Item]
    older: int | None


class Find(NamedTuple):
    item: Item
    before: str
    match: str
    after: str


def _debug_text(line: Line) -> str:
    streams = (f"[{name}]\n{line[name].rstrip()}" for name in ("stdout", "stderr") if line.get(name))
    place = [f"[directory] {line['cwd']}"] if line.get("cwd") else []
    return "\n".join([f"$ {line.get('command', '')}", *place, *streams])


def _item(line: Line, entry: Entry) -> Item:
    role, said = line["role"], line["content"]
    if isinstance(entry.record.event, e.RequestOpened) and role == "policy":
        return Item("card", line, said)
    if role in ("user", "agent"):
        return Item(role, line, said)
    if role == "legacy_log" and line.get("displayRole") == "agent":
        return Item("agent", line, said)
    if role in ("command", "legacy_log") and line.get("command") != "retry-delay":
        return Item("debug", line, _debug_text(line), f"Command and raw output, exit code {line.get('exitCode')}")
    if role in ("tool", "policy"):
        return Item("activity", line, said, line.get("name") or line.get("commandName", ""))
    if line.get("event") == "subagent_update":
        return Item("notice", line, said, line.get("summary", "A subagent has ended."))
    if line.get("event") == "cron":
        return Item("notice", line, said, f"The job {line.get('jobId', '')} started a turn")
    if isinstance(entry.record.event, e.ActionEnded):  # Its card shows the output.
        ending = "has an unknown outcome" if line.get("status") == "unknown" else line.get("status", "has ended")
        return Item("notice", line, said, f"Request {entry.record.event.request} {ending}.")
    if "requestId" in line and "\n" in said.strip():
        return Item("notice", line, said, said.partition("\n")[0])
    return Item("notice", line, said)


async def _newest_first(
    runtime: Runtime, chat_id: str, before: int | None, after: int = 0
) -> AsyncIterator[tuple[Entry, list[Item]]]:
    async for entry in runtime.log.backwards(chat_stream(chat_id).name, before):
        if entry.record.seq <= after or isinstance(entry.record.event, e.ChatCreated | e.ChatDeleted):
            return
        lines = await transcript.lines_of(runtime, entry)
        yield entry, [_item(line, entry) for line in lines if "subagentId" not in line]


async def _fill(runtime: Runtime, chat_id: str, entry: Entry, item: Item, *, whole: bool) -> None:
    if item.shape == "card":
        try:
            request = await requests.find_request(runtime, item.line["requestId"], chat_id)
            item.card = await cards.card_of(runtime, request)
            return
        except NotFound as missing:
            item.shape, item.text = "notice", str(missing)
    if item.shape in ("user", "agent") and isinstance(entry.record.event, e.MessageReceived | e.AgentReplied):
        item.files = [offered(runtime, file) for file in runtime.log.content(entry, Message).files]
        if item.files and item.shape == "user":  # The list of paths is for the agent.
            item.text = item.text.rpartition("Attached files:\n")[0].rstrip()
    most = len(item.text) if whole else _SHOWN_CHARACTERS.get(item.shape, _FOLDED_CHARACTERS)
    item.text, item.cut = text.harmless(item.text[:most]), max(0, len(item.text) - most)


async def stretch(
    runtime: Runtime, chat_id: str, before: int | None, after: int = 0, *, debug: bool, whole: bool = False
) -> Stretch:
    """The newest items between two events."""
    found: list[Item] = []
    characters = events = 0
    async for entry, items in _newest_first(runtime, chat_id, before, after):
        if (
            len(found) >= limits.WEB_CHAT_ITEMS
            or characters >= limits.WEB_CHAT_CHARACTERS
            or events == limits.WEB_CHAT_EVENTS
        ):
            return Stretch(found[::-1], entry.record.seq + 1)
        events += 1
        for item in reversed(items):
            if debug or item.shape != "debug":
                await _fill(runtime, chat_id, entry, item, whole=whole)
                found.append(item)
                characters += len(item.text)
    return Stretch(found[::-1], None)


async def search(runtime: Runtime, chat_id: str, words: str, before: int | None) -> tuple[list[Find], int | None]:
    """The newest lines that have all of the words, and the event before which to go on, if any is left."""
    patterns = [re.compile(re.escape(word), re.IGNORECASE) for word in words.split()]
    found: list[Find] = []
    events = 0
    async for entry, items in _newest_first(runtime, chat_id, before):
        if len(found) >= limits.WEB_FINDS or events == limits.WEB_SEARCHED_EVENTS:
            return found, entry.record.seq + 1
        if (events := events + 1) % 100 == 0:
            await asyncio.sleep(0)  # The archive is read without a pause.
        for item in reversed(items):
            matches = [pattern.search(item.text) for pattern in patterns]
            if item.shape != "debug" and all(matches) and (first := matches[0]):
                start, end = first.span()
                lead = "…" * (start > _AROUND_A_FIND) + item.text[max(0, start - _AROUND_A_FIND) : start]
                rest = text.shorten(item.text[end:], 2 * _AROUND_A_FIND)
                found.append(Find(item, *map(text.harmless, (lead, first[0], rest))))
    return found, None
