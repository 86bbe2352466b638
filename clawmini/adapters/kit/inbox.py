"""What comes from the platform. A message and the note that it was heard are one append, so it counts just once."""

import asyncio
import contextlib
import functools
from collections.abc import Mapping

import structlog
from msgspec.structs import replace

from clawmini.adapters import pairing
from clawmini.adapters.kit import commands, downloads
from clawmini.adapters.kit.ledger import Ledger
from clawmini.adapters.kit.troubles import Troubles
from clawmini.adapters.platform import Heard, Press, Quote
from clawmini.core import events as e
from clawmini.core import limits, text
from clawmini.core.adapters import Adapter
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, Damaged, Full, Refused, Unavailable
from clawmini.core.streams import chat_stream
from clawmini.service.approvals import requests
from clawmini.service.talk import messages
from clawmini.store.journal import Transaction

_ROOM_SECONDS = 10
_HINT = "This channel shows no chat yet. Send /chat to pick one, or /agent to start a new one."

logger = structlog.get_logger()


def _quotation(quote: Quote) -> str:
    author = text.visible(text.shorten(quote.author, 100))
    lead = f"Forwarded{f' from {author}' if author else ''}:" if quote.is_forwarded else author and f"{author} said:"
    return "\n".join(f"> {line}" for line in [*filter(None, [lead]), *quote.text.splitlines()])


class Inbox:
    def __init__(self, ledger: Ledger, troubles: Troubles) -> None:
        self._ledger = ledger
        self._runtime = ledger.runtime
        self._troubles = troubles
        self._turnstile = asyncio.Lock()
        self._waits_for_room = True

    def is_user(self, author: str) -> bool:
        return author == self._ledger.settings.user

    def connected(self) -> None:
        self._troubles.clear("listening")

    def disconnected(self, cause: str) -> None:
        self._troubles.note("listening", cause)

    async def marks(self) -> tuple[Mapping[str, str], int]:
        adapter = await self._ledger.fresh_state()
        mapped = {channel: "" for channel, binding in adapter.channels.items() if binding.chat}
        return {**mapped, **adapter.marks}, adapter.began_at

    async def moved(self, old: str, new: str) -> None:
        if chat := (await self._ledger.fresh_state()).chat_in(old):
            await self._ledger.record(e.ChannelBound(new, chat))

    async def press(self, press: Press) -> str:
        if not self.is_user(press.author):
            return "Only this assistant's owner can answer."
        runtime, user = self._runtime, self._ledger.user()
        try:
            if press.choice == "reject":
                await asyncio.shield(requests.reject(runtime, user, press.request, press.chat, press.reason))
                return f"Request {requests.normal_id(press.request)} rejected."
            scope = None if press.choice == "approve" else press.choice
            await asyncio.shield(requests.approve(runtime, user, press.request, press.chat, None, {}, scope))
        except Refused as refusal:
            return str(refusal)
        return f"Request {requests.normal_id(press.request)} approved."

    async def hear(self, heard: Heard) -> None:
        if self.is_user(heard.author) and not pairing.is_code(heard.text):
            async with self._turnstile:
                await self._ledger.patiently(functools.partial(self._hear, heard))

    async def _hear(self, heard: Heard) -> None:
        adapter = await self._ledger.fresh_state()
        if adapter.has_heard(heard.channel, heard.id):
            return
        # What is ignored is noted too. Otherwise catching up would act on it, once the channel is bound or unmuted.
        try:
            if not self._is_meant(adapter, heard):
                await self._answer(heard, "")
            elif answer := await commands.answer(self._ledger, adapter, heard.channel, heard.text):
                await self._answer(heard, *answer)
            elif chat := adapter.chat_in(heard.channel):
                await self._pass_on(heard, chat, binds=False)
            elif not any(binding.chat for binding in adapter.channels.values()):
                await self._pass_on(heard, self._ledger.home, binds=True)
            elif heard.is_direct or heard.addresses_bot or heard.text.lstrip().startswith("/"):
                await self._answer(heard, _HINT)
            else:
                await self._answer(heard, "")
        except (Unavailable, OSError):
            raise
        except Refused as refusal:
            await self._answer(heard, f"That message was not taken. {refusal}")
        except Exception:  # The platform would give it again for ever, and nothing after it would be heard.
            logger.exception("message_not_taken", adapter=self._ledger.settings.name)
            await self._answer(heard, "That message was not taken: clawmini broke on it. See `clawmini logs`.")

    def _is_meant(self, adapter: Adapter, heard: Heard) -> bool:
        own = adapter.channels.get(heard.channel, e.Binding()).require_mention
        needs_mention = self._ledger.settings.file.require_mention if own is None else own
        has_content = bool(heard.text.strip() or heard.quotes or heard.attachments)
        return has_content and (heard.is_direct or heard.addresses_bot or not needs_mention)

    def _note(self, heard: Heard, stored: str, said: str, event: e.Event | None, adapter: Decision[Adapter]) -> bool:
        if adapter.state.has_heard(heard.channel, heard.id):
            return False
        cause = adapter.emit(e.MessageHeard(heard.channel, heard.id, stored, heard.in_history))
        if event:
            adapter.emit(event, cause=cause)
        if said:
            adapter.emit(e.NoticeQueued(heard.channel), self._ledger.text(said), cause=cause, actor=self._runtime.actor)
        return True

    async def _answer(self, heard: Heard, said: str, event: e.Event | None = None) -> None:
        await self._ledger.decide(functools.partial(self._note, heard, "", said, event), self._ledger.user())

    async def _pass_on(self, heard: Heard, chat: str, *, binds: bool) -> None:
        quote = "\n\n".join(filter(None, map(_quotation, heard.quotes)))
        async with downloads.staged(self._ledger, heard.attachments) as staged:
            incoming = messages.Incoming(heard.text, quote=quote, files=staged.files, voice=staged.voice)
            accept = functools.partial(self._accept, heard, chat, binds, staged.complaints)
            if not staged.files and not heard.text.strip() and not quote:
                return await self._answer(heard, "\n".join(staged.complaints))
            try:
                await accept(incoming)
            except Refused as refusal:
                if isinstance(refusal, Unavailable | Damaged | Full) or not (staged.files and heard.text.strip()):
                    raise
                staged.complaints.append(f"The text arrived without its files. {refusal}")
                await accept(replace(incoming, files=[], voice=[]))

    async def _accept(
        self, heard: Heard, chat: str, binds: bool, complaints: list[str], incoming: messages.Incoming
    ) -> None:
        runtime, stream = self._runtime, chat_stream(chat)

        async def alongside(transaction: Transaction, message: int) -> None:
            binding = e.ChannelBound(heard.channel, chat) if binds else None
            adapter = await transaction.open(self._ledger.stream)
            if not self._note(heard, e.event_id(stream.name, message), "\n".join(complaints), binding, adapter):
                raise Conflict("Another copy of the adapter has heard it.")

        accept = functools.partial(messages.accept, runtime, self._ledger.user(), chat, incoming, alongside)
        try:
            await accept()
        except Full:
            # Catching up can outrun the agent. But a queue that stands still must not hold up a /stop that follows.
            if not self._waits_for_room:
                raise
            self._waits_for_room = False
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ROOM_SECONDS):
                    await runtime.journal.until(stream, lambda state: len(state.queued) < limits.QUEUED_TURNS)
            await accept()
        self._waits_for_room = True
