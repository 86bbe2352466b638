"""Getting posts to the platform. Each piece is claimed in the log before it is sent, and recorded after."""

import asyncio
import contextlib
import functools
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from clawmini.adapters.kit.ledger import Ledger, Superseded
from clawmini.adapters.kit.troubles import Troubles, back_off
from clawmini.adapters.platform import NOTE_CHARACTERS, Declined, Passing, Platform, Post, Unanswered
from clawmini.core import events as e
from clawmini.core import limits, text
from clawmini.core.adapters import Posted

Outcome = TypeVar("Outcome")
Ending = Callable[..., e.DeliveryEnded]

_REPEAT = "(This may be a repeat.)"
_NOT_WHOLE = "Part of this could not be shown here, so it has no buttons. Read and answer it in the terminal."
_UPLOAD_SECONDS = 10 * limits.ADAPTER_CALL_SECONDS


class Courier:
    def __init__(self, ledger: Ledger, platform: Platform, troubles: Troubles) -> None:
        self._ledger = ledger
        self._platform = platform
        self._troubles = troubles
        self._direct = ""

    async def insist(
        self, call: Callable[[], Awaitable[Outcome]], seconds: float = limits.ADAPTER_CALL_SECONDS
    ) -> Outcome:
        """Try until the platform takes the call, or declines it. During a wait another copy may have taken over."""
        waits = back_off()
        while True:
            await self._ledger.check_holder()
            try:
                async with asyncio.timeout(seconds):
                    outcome = await call()
            except (Passing, TimeoutError) as trouble:
                self._troubles.note("sending", str(trouble) or f"{self._ledger.title} gave no answer in time.")
                await asyncio.sleep(getattr(trouble, "wait", 0) or next(waits))
            except Declined:
                self._troubles.clear("sending")
                raise
            else:
                self._troubles.clear("sending")
                return outcome

    async def resolved(self, channel: str) -> str:
        """An empty channel stands for the user's direct messages."""
        if not channel and not self._direct:
            self._direct = await self.insist(self._platform.direct_channel)
        return channel or self._direct

    async def deliver(self, position: int, source: str, channel: str, posts: list[Post], label: str) -> Posted | None:
        """Send what is left of the posts, and return the last one's place.

        What a channel declines goes to the user's direct messages, under `label`. A card goes there from its start,
        so that its buttons never stand apart from what they approve.
        """
        posted, progress = None, (await self._ledger.state()).progress_at(position)
        piece, is_rerouted = progress.piece, progress.channel not in ("", channel or self._direct)
        channel = progress.channel or channel
        while piece < len(posts):
            post = replace(posts[piece], note=label) if is_rerouted else posts[piece]
            progress = (await self._ledger.state()).progress_at(position)
            if post.card and progress.is_incomplete:
                post = replace(post, card=replace(post.card, choices=(), status=_NOT_WHOLE))
            is_last, request = piece == len(posts) - 1, post.card.request if post.card else ""
            ended = functools.partial(e.DeliveryEnded, position, source, piece, last=is_last, request=request)
            try:
                channel = await self.resolved(channel)
                key = hashlib.sha256(f"{self._ledger.runtime.redis.prefix} {source} {piece} {channel}".encode())
                post = replace(post, key=key.hexdigest()[:24])
                await self._ledger.record(e.DeliveryStarted(position, source, piece, channel))
                message = await self._send(channel, post, ended, may_have_gone=progress.may_have_gone)
            except Declined as refusal:
                is_last_resort = channel in ("", self._direct)
                await self._ledger.record(ended(channel, "dropped" if is_last_resort else "refused"), str(refusal))
                if not is_last_resort:
                    channel, is_rerouted, piece = "", True, 0 if posts[-1].card else piece
                    continue
            else:
                await self._ledger.record(ended(channel, "delivered", message))
                posted = Posted(channel, message)
            piece += 1
        if (await self._ledger.state()).position != position:  # It has fewer pieces than it had, or none.
            await self._ledger.record(e.PositionReached(position))
        return posted

    async def _send(self, channel: str, post: Post, ended: Ending, *, may_have_gone: bool) -> str:
        is_out = False

        async def attempt() -> str:
            nonlocal is_out, may_have_gone
            if is_out and not may_have_gone:
                may_have_gone = True
                await self._ledger.record(ended(channel, "unknown"))
            note = text.shorten(f"{_REPEAT} {post.note}".strip() if may_have_gone else post.note, NOTE_CHARACTERS)
            is_out = True
            try:
                return await self._platform.send(channel, replace(post, note=note))
            except Passing as trouble:
                is_out = isinstance(trouble, Unanswered)
                raise

        try:
            return await self.insist(attempt, _UPLOAD_SECONDS if post.file else limits.ADAPTER_CALL_SECONDS)
        except BaseException as error:
            if not (is_out or may_have_gone or isinstance(error, Superseded)):  # So its next try is no repeat.
                with contextlib.suppress(TimeoutError, Superseded):
                    await asyncio.wait_for(self._ledger.record(ended(channel, "unsent")), 1)
            raise
