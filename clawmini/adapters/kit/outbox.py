"""Reading the feed from the adapter's own position, and showing what each event calls for."""

import asyncio
import contextlib
import functools
import posixpath
from dataclasses import replace

import structlog

from clawmini.adapters.kit import cards, showing
from clawmini.adapters.kit.activity import Activity
from clawmini.adapters.kit.courier import Courier
from clawmini.adapters.kit.ledger import Ledger, Superseded
from clawmini.adapters.platform import Declined, Fatal, Platform, Post, Upload
from clawmini.core import events as e
from clawmini.core import text
from clawmini.core.adapters import Adapter, Posted
from clawmini.core.content import File, Message, Text
from clawmini.core.errors import Damaged, NotFound, Unavailable
from clawmini.core.state import Request
from clawmini.core.streams import chat_of, chat_stream, is_chat
from clawmini.service.approvals import requests
from clawmini.service.running import runs
from clawmini.service.scheduling import quiet_hours
from clawmini.service.talk import outcomes, transcript
from clawmini.service.times import is_quiet
from clawmini.store.entries import Entry
from clawmini.store.log import PAGE, Link, Lost

_IDLE_SECONDS = 30
_BATCH_SECONDS = 0.05  # A turn's appends come close together, and one look at them all costs the turn less.
_UNRECORDED_LINKS = 1000
_FROM = "From the chat"

logger = structlog.get_logger()


class Outbox:
    def __init__(self, ledger: Ledger, platform: Platform, courier: Courier) -> None:
        self._ledger = ledger
        self._runtime = ledger.runtime
        self._platform = platform
        self._courier = courier
        self._activity = Activity(ledger, platform, courier)

    async def run(self) -> None:
        ledger, log = self._ledger, self._runtime.log
        last: Link | None = None
        while True:
            position, links = await runs.persistently(functools.partial(self._after, last))
            ours = [link for link in links if is_chat(link.stream) or link.stream == ledger.stream.name]
            for link, item in zip(ours, await runs.persistently(functools.partial(log.linked, ours)), strict=True):
                if isinstance(item, Entry):  # The projector reports a flaw.
                    await ledger.patiently(functools.partial(self._handle, link.position, item))
            recorded = (await ledger.state()).position or 0
            if links:
                last, position = links[-1], links[-1].position
            if self._activity.seconds_left == 0 or position - recorded >= _UNRECORDED_LINKS:
                await self._activity.flush()
                await ledger.record(e.PositionReached(position))
            if len(links) < PAGE:
                await self._release()
                await asyncio.sleep(_BATCH_SECONDS)

    async def _release(self) -> None:
        if held := (await self._ledger.state()).held:
            for source in await self._in_the_way(held) if is_quiet(self._runtime) else held:
                await self._ledger.record(e.NoticeQueued(held=source))

    async def _in_the_way(self, held: tuple[str, ...]) -> list[str]:
        """The cards of chats in which the user waits for a reply, which a turn that waits for them would hold up."""
        found = set()
        for stream in {source.rpartition("/")[0] for source in held}:
            with contextlib.suppress(Damaged, Unavailable):
                chat = await self._runtime.journal.state(chat_stream(chat_of(stream)))
                if any(turn.source == "user" for turn in chat.queued):
                    found |= {e.event_id(stream, request.opened) for request in chat.pending}
        return [source for source in held if source in found]

    async def _is_held(self, position: int, record: e.Record) -> bool:
        """It is put aside, so that replies do not wait behind it. In the morning, nothing overtakes what was."""
        adapter = await self._ledger.state()
        if not adapter.may_hold(position):
            return False
        is_behind = any(source.startswith(f"{record.stream}/") for source in adapter.held)
        is_held = is_behind and not is_quiet(self._runtime)
        if is_held := is_held or await quiet_hours.hold_back(self._runtime, record.stream, record.seq):
            await self._ledger.record(e.DeliveryEnded(position, record.id, 0, "", "held", last=True))
        return is_held

    async def _after(self, last: Link | None) -> tuple[int, list[Link]]:
        """A position, and the links after it. A feed that has lost its end gives out the same positions again."""
        log, left = self._runtime.log, self._activity.seconds_left
        if last and await log.links(last.position - 1, 1) == [last]:
            position = last.position
        else:
            position = (await self._ledger.fresh_state()).position or 0
            if (head := await log.feed_head()) < position:
                await self._ledger.record(e.PositionReached(position := head))
        return position, await log.links(position, wait=_IDLE_SECONDS if left is None else left)

    async def _handle(self, position: int, entry: Entry) -> None:
        record = entry.record
        if (await self._ledger.state()).is_past(position, record):  # A second try after an outage, or a forged link.
            return
        try:
            if isinstance(record.event, e.NoticeQueued):
                await self._notice(position, entry, record.event)
            elif isinstance(record.event, e.RequestOpened) and record.event.rule == "ask":
                if not await self._is_held(position, record):
                    await self._card(position, record.id, record.event.request, chat_of(record.stream))
            elif is_chat(record.stream) and record.actor.door != "import":
                if isinstance(record.event, e.RequestEvent):
                    await self._update_card(record, record.event.request)
                await self._lines(position, record.id, entry)
        except (NotFound, Damaged) as loss:  # It shows in `status`, and must not hold up other chats.
            logger.warning("event_not_shown", adapter=self._ledger.settings.name, id=record.id, cause=str(loss))
        except (Unavailable, OSError, Fatal, Superseded):
            raise
        except Exception:  # It would break again at each try, and nothing after it would ever be shown.
            logger.exception("event_not_shown", adapter=self._ledger.settings.name, id=record.id)
            await self._skip(position, record)

    async def _skip(self, position: int, record: e.Record) -> None:
        said = f"clawmini broke while showing the event {record.id}. Read it in the terminal. See `clawmini logs`."
        await self._activity.flush()
        event = record.event
        if not isinstance(event, e.NoticeQueued) or event.request or event.held:  # Else this notice could break too.
            await self._ledger.record(e.NoticeQueued(), said)
        await self._ledger.record(e.DeliveryEnded(position, record.id, 0, "", "skipped", last=True))

    def _needs_label(self, adapter: Adapter, chat: str, channel: str) -> bool:
        """Outside its chat's channel, a post says which chat it is from, unless no other chat is shown anywhere."""
        is_alone = chat == self._ledger.home and not any(binding.chat for binding in adapter.channels.values())
        return not is_alone and adapter.channel_of(chat) != channel

    async def _deliver(self, position: int, source: str, channel: str, posts: list[Post], chat: str) -> Posted | None:
        await self._activity.flush()
        label = f"{_FROM} {chat}" if chat else ""
        if self._needs_label(await self._ledger.state(), chat, channel):
            posts = [replace(post, note=label) if at == 0 or post.card else post for at, post in enumerate(posts)]
        return await self._courier.deliver(position, source, channel, posts, label)

    async def _notice(self, position: int, entry: Entry, notice: e.NoticeQueued) -> None:
        if notice.held:
            stream, _, seq = notice.held.rpartition("/")
            held = await self._runtime.log.entry(stream, int(seq))
            if not isinstance(opened := held.record.event, e.RequestOpened):
                await self._lines(position, entry.record.id, held)
            elif opened.request not in (await self._ledger.state()).cards:  # The user may have asked for it.
                request = await requests.find_request(self._runtime, opened.request, chat_of(stream))
                if request.answered_by is None:
                    await self._card(position, entry.record.id, request.id, chat_of(stream))
        elif notice.request:
            chat = await requests.chat_of_request(self._runtime, notice.request)
            await self._card(position, entry.record.id, notice.request, chat)
        else:
            posts = showing.posts_of(self._platform, self._runtime.log.content(entry, Text).text, "literal")
            await self._deliver(position, entry.record.id, notice.channel, posts, "")

    async def _card(self, position: int, source: str, request_id: str, chat: str) -> None:
        request = await requests.find_request(self._runtime, request_id, chat)
        posts = await cards.posts_of_request(self._runtime, self._platform, request)
        channel = (await self._ledger.state()).channel_of(chat) or ""
        if posted := await self._deliver(position, source, channel, posts, chat):
            self._activity.may_hang_from(chat, str(request.filed.turn), posted)

    async def _update_card(self, record: e.Record, request_id: str) -> None:
        adapter, chat = await self._ledger.state(), chat_of(record.stream)
        if (posted := adapter.cards.get(request_id)) is None:
            return
        request: Request = await requests.find_request(self._runtime, request_id, chat)
        if request.last != record.seq:  # A later event will show more.
            return
        post = (await cards.posts_of_request(self._runtime, self._platform, request))[-1]
        if self._needs_label(adapter, chat, posted.channel):
            post = replace(post, note=f"{_FROM} {chat}")
        with contextlib.suppress(Declined):  # The user has deleted it.
            await self._courier.insist(functools.partial(self._platform.edit, posted.channel, posted.message, post))
        await self._ledger.record(e.CardUpdated(request_id, closed=not request.is_open))

    async def _lines(self, position: int, source: str, entry: Entry) -> None:
        adapter, chat = await self._ledger.state(), chat_of(entry.record.stream)
        if (channel := self._ledger.destination(adapter, chat)) is None:
            return
        visibility, posts, turn = self._ledger.settings.file.visibility, [], ""
        for line in await transcript.lines_of(self._runtime, entry):
            turn = line.get("turnId") or await self._turn_of_request(chat, line.get("requestId"))
            if isinstance(entry.record.event, e.ActionEnded):  # Its line has the form that agents are given.
                with contextlib.suppress(Lost):
                    line["content"] = (await outcomes.outcome_of(self._runtime, entry)).for_people()
            match showing.placement(line, adapter.filters):
                case "channel":
                    posts += showing.posts_of_line(self._platform, line)
                    posts += await self._files(entry) if line.get("files") else []
                case "activity" if preview := showing.preview(line, visibility.thread_log.max_tool_preview):
                    await self._activity.add(chat, turn, channel, preview)
                case _ if line.get("event") == "cron" and visibility.jobs == "header":
                    posts.append(Post(f"Job {line['jobId']}", "literal", quiet=True))
        if not posts or (source == entry.record.id and await self._is_held(position, entry.record)):
            return
        if posted := await self._deliver(position, source, channel, posts, chat):
            self._activity.may_hang_from(chat, turn, posted)

    async def _turn_of_request(self, chat: str, request_id: str | None) -> str:
        return str((await requests.find_request(self._runtime, request_id, chat)).filed.turn) if request_id else ""

    async def _files(self, entry: Entry) -> list[Post]:
        """From the copies in the log: the agent may have changed its own since."""
        files = self._runtime.log.content(entry, Message).files
        return [await asyncio.to_thread(self._file, file) for file in files]

    def _file(self, file: File) -> Post:
        name, blobs = text.safe_file_name(posixpath.basename(file.path)), self._runtime.blobs
        if file.size > self._platform.file_bytes:
            cause = f"{self._ledger.title} takes up to {text.size(self._platform.file_bytes)}"
        elif not file.size:
            cause = "it is empty"
        elif not blobs.is_sound(file.digest):
            cause = "its copy in the log is gone"
        else:
            return Post("", file=Upload(name, blobs.path(file.digest)))
        said = f"The agent sent {name} ({text.size(file.size)}), but {cause}. On the server: {text.quote(file.path)}"
        return Post(text.shorten(said, 1000), "literal")
