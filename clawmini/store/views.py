"""The views that span chats, and the projection that builds them from the feed. They can be dropped at any time.

Only the newest requests are in the view, which bounds it. An older one, asked for by id, is folded from the log.
"""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncGenerator, AsyncIterator

import msgspec
from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.errors import Damaged
from clawmini.core.state import Request, evolve_request
from clawmini.core.streams import chat_of
from clawmini.store.checkpoints import Head
from clawmini.store.connection import Argument, Script
from clawmini.store.entries import Entry, Flaw
from clawmini.store.history import History
from clawmini.store.journal import Journal
from clawmini.store.log import PAGE
from clawmini.store.usage import UsageView

_NAMES = ("position", "requests", "request-order", "pending", "chats", "usage")
_POSITION, _REQUESTS, _ORDER, _PENDING, _CHATS, _USAGE = range(len(_NAMES))
_AUTOMATING = {e.JobAdded, e.SubagentSpawned}
_ABOUT_CHATS = {e.ChatCreated, e.ChatDeleted, e.MessageReceived, *_AUTOMATING}
_PAGES_IN_A_COMMIT = 10  # Each commit waits for the disk.

# Apply the changes, drop the oldest requests and move the position, unless another projector has moved it.
_COMMIT = Script("""
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
for index = 4, #ARGV, 4 do
  local command, key = ARGV[index], KEYS[ARGV[index + 1] + 1]
  if command == 'HDEL' then
    redis.call(command, key, ARGV[index + 2])
  else
    redis.call(command, key, ARGV[index + 2], ARGV[index + 3])
  end
end
for _ = tonumber(ARGV[3]) + 1, redis.call('ZCARD', KEYS[3]) do
  redis.call('HDEL', KEYS[2], redis.call('ZPOPMIN', KEYS[3])[1])
end
redis.call('SET', KEYS[1], ARGV[2])
return 1
""")
_RESET = Script("redis.call('DEL', unpack(KEYS)); redis.call('SET', KEYS[1], ARGV[1])")


class ChatSummary(msgspec.Struct, rename="camel", gc=False):
    """A chat `is_automated` once it has had a job or a subagent. Listings of those read no other chat's state.

    A summary that was stored without the field may have either.
    """

    created_at: int
    last_message_at: int | None = None
    messages: int = 0
    is_automated: bool = True


_decode_summary = msgspec.json.Decoder(ChatSummary).decode


class Views:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._log = journal.log
        self._redis = journal.log.redis
        self._history = History(journal.log)
        self._turnstile = asyncio.Lock()  # Or the projector, a listing and a rebuild would each do the same work.
        self._keys = [self._redis.key(f"view:{name}") for name in _NAMES]
        self.usage = UsageView(self._log, self._keys[_USAGE], _USAGE)

    async def _mark(self) -> tuple[bytes, int]:
        """The stored position, as it is and as a number. It starts with a word that is new for each rebuild."""
        mark: bytes = await self._redis.call("GET", self._keys[_POSITION]) or b""
        number = mark.rpartition(b" ")[2]
        return mark, int(number) if number.isdigit() else 0

    async def position(self) -> int:
        return (await self._mark())[1]

    async def advance(self) -> tuple[int, bool]:
        """Project the next stretch of the feed. Return the position, and whether there may be more."""
        async with self._turnstile:
            mark, position = await self._mark()
            records, reached, more = await self._read(position)
            if reached == position:
                return position, False
            moved = b"%b %d" % (mark.rpartition(b" ")[0], reached)
            changes = await self._project(records)
            won = await self._redis.run(_COMMIT, self._keys, [mark, moved, limits.REQUESTS_IN_VIEW, *changes])
            return (reached, more) if won else (position, True)

    async def catch_up(self) -> None:
        """A listing does this first, so that it never lags, with or without a projector."""
        while (await self.advance())[1]:
            pass

    async def rebuild(self) -> AsyncGenerator[int, None]:
        """Drop the views and build them again, giving the position as it goes."""
        await self._redis.run(_RESET, self._keys, [f"{secrets.token_hex(4)} 0"])
        more = True
        while more:
            position, more = await self.advance()
            yield position

    async def _read(self, after: int) -> tuple[list[tuple[int, e.Record]], int, bool]:
        """The records for one commit with their positions, the position reached, and whether there may be more."""
        records: list[tuple[int, e.Record]] = []
        reported = set()
        for _ in range(_PAGES_IN_A_COMMIT):
            page = await self._history.page(after)
            for position, item in page:
                if isinstance(item, Entry):
                    records.append((position, item.record))
                elif item and item.stream not in reported and await self._is_unaccepted(item):
                    reported.add(item.stream)
            after = page[-1][0] if page else after
            if len(page) < PAGE:
                return records, after, False
        return records, after, True

    async def _project(self, records: list[tuple[int, e.Record]]) -> list[Argument]:
        about_chats = [
            record
            for _, record in records
            if type(record.event) in _ABOUT_CHATS
            or (type(record.event) is e.LineImported and record.event.role == "user")
        ]
        used = await self.usage.project(record for _, record in records)
        return [*await self._project_requests(records), *await self._project_chats(about_chats), *used]

    async def _is_unaccepted(self, flaw: Flaw) -> bool:
        with contextlib.suppress(Damaged):  # It shows in `status` now, and other chats go on.
            await self._journal.states.report(flaw)
            return False
        return True

    async def _project_requests(self, records: list[tuple[int, e.Record]]) -> list[Argument]:
        named = [(r.event.request, position, r) for position, r in records if isinstance(r.event, e.RequestEvent)]
        requests = {
            name: found for name, found in (await self._viewed(list({n for n, _, _ in named}))).items() if found
        }
        changes: list[Argument] = []
        for name, position, record in named:
            known = requests.get(name)
            if (known is None or known.last < record.seq) and (request := evolve_request(known, record)):
                requests[name] = request
                if known is None:
                    changes += ["ZADD", _ORDER, position, name]
            elif known is None and not isinstance(record.event, e.RequestEdited):
                changes += ["HDEL", _PENDING, name, ""]
        for name, request in requests.items():
            changes += ["HSET", _REQUESTS, name, self._log.sealer.wrap(f"request {name}", request)]
            changes += ["HSET" if request.status == "pending" else "HDEL", _PENDING, name, chat_of(request.stream)]
        return changes

    async def _project_chats(self, records: list[e.Record]) -> list[Argument]:
        names = list({chat_of(record.stream) for record in records})
        stored = await self._redis.call("HMGET", self._keys[_CHATS], *names) if names else []
        chats = {name: _summary(value) for name, value in zip(names, stored, strict=True)}
        for record in records:
            name = chat_of(record.stream)
            if type(record.event) is e.ChatCreated:
                chats[name] = ChatSummary(record.time, is_automated=False)
            elif type(record.event) is e.ChatDeleted:
                chats[name] = None
            elif type(record.event) in _AUTOMATING:
                chats[name] = replace(chats[name] or ChatSummary(record.time), is_automated=True)
            else:
                before = chats[name] or ChatSummary(record.time)
                time = record.event.at if isinstance(record.event, e.LineImported) else record.time
                last = max(time, before.last_message_at or 0)
                chats[name] = replace(before, last_message_at=last, messages=before.messages + 1)
        changes: list[Argument] = []
        for name, summary in chats.items():
            changes += ["HSET" if summary else "HDEL", _CHATS, name, msgspec.json.encode(summary)]
        return changes

    async def chats(self) -> dict[str, ChatSummary]:
        stored = await self._redis.call("HGETALL", self._keys[_CHATS])
        return {name.decode(errors="replace"): found for name, value in stored.items() if (found := _summary(value))}

    async def automated_chats(self) -> list[str]:
        """Those that may have a job or a subagent now, in order."""
        await self.catch_up()
        return sorted(name for name, summary in (await self.chats()).items() if summary.is_automated)

    async def pending(self) -> dict[str, str]:
        """The chat of each request that waits for an answer."""
        stored = await self._redis.call("HGETALL", self._keys[_PENDING])
        return {name.decode(errors="replace"): chat.decode(errors="replace") for name, chat in stored.items()}

    async def _viewed(self, ids: list[str]) -> dict[str, Request | None]:
        """Those that the view has, with None for a forgery."""
        stored = await self._redis.call("HMGET", self._keys[_REQUESTS], *ids) if ids else []
        unwrap = self._log.sealer.unwrap
        return {i: unwrap(f"request {i}", value, Request) for i, value in zip(ids, stored, strict=True) if value}

    async def requests(self, ids: list[str]) -> list[Request]:
        viewed = await self._viewed(ids)
        found = [viewed[name] if name in viewed else await self._recalled(name) for name in ids]
        return [request for request in found if request]

    async def _recalled(self, request_id: str) -> Request | None:
        stream = await self._log.stream_of_request(request_id)
        if stream is None:
            return None
        request, archived = None, self._log.archive.head(stream)
        for record in self._log.archived_request(request_id):
            request = evolve_request(request, record) if record.seq <= archived else request
        if request is None or request.is_open:
            async for item in self._log.walk(stream, Head(archived)):
                if isinstance(item, Entry) and _is_about(item.record, request_id):
                    request = evolve_request(request, item.record)
                    if request and not request.is_open:
                        break
        return request

    async def newest_requests(self) -> AsyncIterator[Request]:
        """Those in the view, so that a search which finds little does not go through the whole log."""
        order, before = self._keys[_ORDER], "+inf"
        while page := await self._redis.call("ZREVRANGEBYSCORE", order, before, "-inf", "LIMIT", 0, PAGE):
            before = f"({int(await self._redis.call('ZSCORE', order, page[-1]) or 1)}"
            for request in await self.requests([name.decode(errors="replace") for name in page]):
                yield request


def _is_about(record: e.Record, request_id: str) -> bool:
    return isinstance(record.event, e.RequestEvent) and record.event.request == request_id


def _summary(stored: bytes | None) -> ChatSummary | None:
    try:
        return _decode_summary(stored) if stored else None
    except msgspec.DecodeError:
        return None
