"""Erasing content for good, and saying truly what that does not reach."""

import asyncio
import contextlib
import functools
import os
import re
import shutil
from collections.abc import Callable
from typing import Any

import msgspec

from clawmini.config.workspace import Workspace
from clawmini.core import erasure, limits, text
from clawmini.core.errors import Damaged, NotFound, Refused, Unavailable
from clawmini.core.events import Actor
from clawmini.core.streams import chat_of, chat_stream, is_chat, stream_named
from clawmini.service.auditing.inquiry.places import place_of
from clawmini.service.auditing.inquiry.wording import texts_in
from clawmini.service.backups import places
from clawmini.service.running.claims import Confirm
from clawmini.service.runtime import Runtime
from clawmini.service.talk import chats
from clawmini.store.checkpoints import Head
from clawmini.store.entries import Entry
from clawmini.store.erasure import erasing
from clawmini.store.locks import try_lock
from clawmini.store.log import Lost

Progress = Callable[[int], None]
Ranges = tuple[tuple[int, int], ...]

_WORD = re.compile(r"[^\s'\"`=:,;]{6,}(?<![.?)])")
_PROSE = ("text", "reply", "message", "content")
_WRITTEN = (*_PROSE, "prompt", "env", "args", "callback", "payload", "output", "stdout", "stderr", "instructions")
_WORDS_SOUGHT = 20
_SHORTEST_SOUGHT = 4
_EVENTS_SEARCHED = 1000
_OUT_OF_REACH = (
    "Backups and bundles that were made before now, and snapshots of the disk.",
    "What a chat platform shows, and what a model provider has received.",
    "The agent's own session, memory and files, with attachments and long output in its directory.",
)


class Plan(msgspec.Struct):
    """`repeats` are nearby events that repeat some of the text, and are not among those to be erased."""

    events: list[str]
    repeats: list[str]
    unreached: list[str]


class Report(Plan):
    """`closed` is the work that needed the content."""

    closed: list[str]


async def _entry(runtime: Runtime, typed: str) -> Entry:
    stream, seq = place_of(typed)
    if not 0 < seq <= await runtime.log.last_seq(stream):
        raise NotFound(f"There is no event {typed[:80]!r}. `clawmini audit log` shows those that there are.")
    entry = await runtime.log.entry(stream, seq)
    if not entry.envelope.content:
        kind = type(entry.record.event).__name__
        raise Refused(
            f"Event {entry.record.id} is a {kind}, which has no content to erase. "
            "`clawmini audit log --grep TEXT` finds the events that hold a text."
        )
    return entry


def _sought(content: dict[str, Any]) -> list[str]:
    """Only in what a person or an agent wrote: our own fields, such as a turn's command, are in every such event."""
    content = content.get("fields", content)
    said = [it.strip() for name in _PROSE if isinstance(it := content.get(name), str)]
    written = " ".join(texts_in([content.get(name) for name in _WRITTEN]))
    words = {word: None for word in _WORD.findall(written) if re.search(r"\d", word) and not word.isdigit()}
    return [*(it for it in said if len(it) >= _SHORTEST_SOUGHT), *list(words)[:_WORDS_SOUGHT]]


async def _repeats(runtime: Runtime, entry: Entry) -> list[str]:
    """The events shortly before and after this one that hold its text, or a word of it that looks like a password."""

    def content_of(item: Entry) -> dict[str, object]:
        with contextlib.suppress(Lost):
            return runtime.log.content(item, dict) if item.envelope.content else {}
        return {}

    sought, found = [msgspec.json.encode(it)[1:-1] for it in _sought(content_of(entry))], []
    start = Head(max(0, entry.record.seq - _EVENTS_SEARCHED - 1))
    async for item in runtime.log.walk(entry.record.stream, start):
        if isinstance(item, Entry):
            if item.record.seq > entry.record.seq + _EVENTS_SEARCHED:
                break
            other = msgspec.json.encode(content_of(item))
            if any(piece in other for piece in sought):
                found.append(item.record.id)
    return found


async def _plan(runtime: Runtime, typed: list[str]) -> tuple[Plan, list[Entry]]:
    if not typed:
        raise Refused("Name the events to erase, such as chat:main/12.")
    entries = {entry.record.id: entry for entry in [await _entry(runtime, event) for event in typed]}
    repeats = {event: None for entry in entries.values() for event in await _repeats(runtime, entry)}
    unreached = ["Other events that quote or reword it, such as the agent's reply.", *_OUT_OF_REACH]
    if any(entry.record.actor.door == "import" for entry in entries.values()):
        unreached.append("The TypeScript clawmini's own files, such as the chat's chat.jsonl in .clawmini/chats.")
    return Plan(list(entries), [event for event in repeats if event not in entries], unreached), list(entries.values())


async def plan(runtime: Runtime, typed: list[str]) -> Plan:
    return (await _plan(runtime, typed))[0]


async def erase_events(
    runtime: Runtime, actor: Actor, typed: list[str], progress: Progress, confirm: Confirm | None = None
) -> Report:
    planned, entries = await _plan(runtime, typed)
    wanted: dict[str, Ranges] = {}
    for record in (entry.record for entry in entries if not entry.erased):
        wanted[record.stream] = (*wanted.get(record.stream, ()), (record.seq, record.seq))
    return await _erase(runtime, actor, planned, wanted, progress, confirm)


async def chat_plan(runtime: Runtime, chat_id: str) -> Plan:
    """A misspelt name is refused, or the user would take the content for erased."""
    if not await runtime.log.last_seq(chat_stream(chat_id).name):
        await chats.require(runtime, chat_id)
    return Plan([], [], ["Other chats that quote it.", *_OUT_OF_REACH])


async def erase_chat(runtime: Runtime, actor: Actor, chat_id: str, progress: Progress) -> Report:
    """Delete the chat, unless it is deleted already, and erase all that its stream ever held."""
    stream, planned = chat_stream(chat_id), await chat_plan(runtime, chat_id)
    if not await runtime.log.last_seq(stream.name):
        await chats.delete(runtime, actor, chat_id)
        return Report([], [], planned.unreached, [])
    if (await runtime.journal.state(stream)).exists or runtime.workspace.chat_file(chat_id).parent.is_dir():
        await asyncio.shield(chats.delete(runtime, actor, chat_id))
    try:  # What still runs will store its output, which is to go too.
        async with asyncio.timeout(limits.SILENCE_SECONDS + limits.REDIS_CALL_SECONDS):
            await runtime.journal.until(stream, lambda chat: chat.exists or not (chat.running or chat.requests))
    except TimeoutError:
        planned.unreached.insert(0, "The output of work that is still running. Erase the chat again once it has ended.")
    last = await runtime.log.last_seq(stream.name)
    planned.events = [f"{stream.name}/1 to {last}"]
    return await _erase(runtime, actor, planned, {stream.name: ((1, last),)}, progress)


def _clear_backup_work(workspace: Workspace) -> list[str]:
    """A backup that was killed has left its copy of the log behind. Return what is out of reach."""
    if not (work := places.work_folder(workspace)).exists():
        return []
    if (lock := try_lock(places.lock_file(workspace))) is None:
        return ["The backup that is being made now. Erase again if it is cut short, since its working copy then stays."]
    try:
        shutil.rmtree(work, ignore_errors=True)
    finally:
        os.close(lock)
    return [f"The folder {work}, which could not be removed. Remove it."] if work.exists() else []


async def _erase(
    runtime: Runtime,
    actor: Actor,
    planned: Plan,
    wanted: dict[str, Ranges],
    progress: Progress,
    confirm: Confirm | None = None,
) -> Report:
    closed: list[str] = []
    logged = False
    try:
        async with erasing(runtime.journal, progress) as remains:
            remains.unreached += await asyncio.to_thread(_clear_backup_work, runtime.workspace)
            done = runtime.log.archive.erasures()
            if confirm:
                await confirm()
            for name, ranges in wanted.items():
                if is_chat(name):  # A captured request quotes its chat.
                    shutil.rmtree(runtime.workspace.captures / chat_of(name), ignore_errors=True)
                due = tuple((a, b) for a, b in ranges if not any(c <= a and b <= d for c, d in done.get(name, ())))
                if due and (stream := stream_named(name)):
                    closed += await runtime.journal.decide(stream, actor, functools.partial(erasure.erase, ranges=due))
            logged = True
    except (Damaged, Unavailable) as trouble:
        if not logged:
            raise
        raise Unavailable(f"The erasure is logged, and goes on by itself once this is mended. {trouble}") from trouble
    kept = [
        f"The stored file {text.shorten(digest, 13)}, which the event {event} needs too."
        for digest, event in remains.kept.items()
    ]
    return Report(planned.events, planned.repeats, [*kept, *remains.unreached, *planned.unreached], closed)
