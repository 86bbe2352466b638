"""What a chat is doing now, for all of the tabs that show it.

They share one reader, and are sent only the latest state, so a slow tab costs nothing. The state says how far the log
has come, and a tab asks for the lines that it lacks. That is why a reconnect can neither miss nor repeat one.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from clawmini.api.streaming import as_event
from clawmini.core import limits
from clawmini.core.errors import Damaged, SettingsError, Unavailable
from clawmini.core.streams import chat_stream
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.service.talk import activity, transcript

State = dict[str, Any]

_PAUSE_SECONDS = 0.05
_CHARACTERS_A_SECOND = 40_000  # A long draft is rendered less often.
_LOOK_AGAIN_SECONDS = 30  # Settings change without an event in the chat.

_rooms: dict[tuple[Runtime, str], "_Room"] = {}


async def state_of(runtime: Runtime, chat_id: str) -> State:
    try:
        now = await activity.now(runtime, chat_id)
    except (Damaged, SettingsError) as problem:
        last = (await transcript.end_of(runtime, chat_id))[0]
        return {"last": last, "problem": str(problem), "running": [], "queued": [], "subagents": 0, "requests": {}}
    kept = {key: now[key] for key in ("agent", "askMode", "running", "queued", "putOff", "requests")}
    is_open = now["sandboxIsOff"] or now["confined"] is False
    return {**kept, "last": transcript.place_of(now["since"])[0], "subagents": len(now["subagents"]), "open": is_open}


def _draft_html(written: str) -> str:
    from clawmini.web import markdown

    is_no_reply = transcript.NO_REPLY.startswith(written.strip()) or transcript.NO_REPLY in written
    return "" if is_no_reply else str(markdown.as_html(written))


class _Room:
    def __init__(self, runtime: Runtime, chat_id: str, state: State) -> None:
        self.members = 0
        self.state = state
        self.event = as_event(state)
        self.changed = asyncio.Event()
        self.stirred = asyncio.Event()
        self._runtime = runtime
        self._chat_id = chat_id
        self._is_stale = False
        self._drafts = dict.fromkeys(state["running"], "")
        self._joined_late = set(state["running"])  # Live text is not kept, so their beginnings are missing.
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                readers = group.create_task(self._follow_log()), group.create_task(self._follow_text())
                await self._publish()
                for reader in readers:
                    reader.cancel()
        except* Unavailable:
            pass  # The tabs connect again.
        finally:
            self._close()

    def _close(self) -> None:
        if _rooms.get(key := (self._runtime, self._chat_id)) is self:
            del _rooms[key]
        self.changed.set()

    async def _follow_log(self) -> None:
        entries = self._runtime.journal.follow(chat_stream(self._chat_id).name, self.state["last"])
        async with contextlib.aclosing(entries):
            async for _ in entries:
                self._is_stale = True
                self.stirred.set()

    async def _follow_text(self) -> None:
        async with contextlib.aclosing(activity.live_text(self._runtime, self._chat_id)) as pieces:
            async for piece in pieces:
                written = self._drafts.get(piece["turnId"], "") + piece["text"]
                self._drafts[piece["turnId"]] = written[-limits.WEB_DRAFT_CHARACTERS :]
                self.stirred.set()

    async def _publish(self) -> None:
        """It outlasts its last tab while a turn runs, so that a tab which comes back finds the whole draft."""
        while True:
            try:
                async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                    await self.stirred.wait()
            except TimeoutError:
                self._is_stale = True
            self.stirred.clear()
            if self._is_stale:
                self._is_stale, known = False, list(self._drafts)
                self.state = await runs.persistently(lambda: state_of(self._runtime, self._chat_id))
                for turn in set(known) - set(self.state["running"]):
                    del self._drafts[turn]
            if not self.members and not self.state["running"]:
                return self._close()
            turn = next((turn for turn in reversed(self.state["running"]) if self._drafts.get(turn)), "")
            written = self._drafts.get(turn, "")
            draft = await asyncio.to_thread(_draft_html, written) if written else ""
            is_partial = turn in self._joined_late or len(written) == limits.WEB_DRAFT_CHARACTERS
            self.state |= {"draft": "<p>…</p>" + draft if draft and is_partial else draft}
            if (event := as_event(self.state)) != self.event:
                changed, self.changed, self.event = self.changed, asyncio.Event(), event
                changed.set()
            await asyncio.sleep(_PAUSE_SECONDS + len(written) / _CHARACTERS_A_SECOND)


async def now(runtime: Runtime, chat_id: str) -> State:
    state = await state_of(runtime, chat_id)
    room = _rooms.get((runtime, chat_id))
    return {**state, "draft": room.state.get("draft", "") if room and state["running"] else ""}


async def follow(runtime: Runtime, chat_id: str) -> AsyncGenerator[bytes, None]:
    """The state now, and after each change, as server-sent events."""
    if (runtime, chat_id) not in _rooms:
        state = await runs.persistently(lambda: state_of(runtime, chat_id))
        if (runtime, chat_id) not in _rooms:
            _rooms[runtime, chat_id] = _Room(runtime, chat_id, state)
    room = _rooms[runtime, chat_id]
    room.members += 1
    try:
        while _rooms.get((runtime, chat_id)) is room:
            changed = room.changed
            yield room.event
            await changed.wait()
    finally:
        room.members -= 1
        room.stirred.set()
