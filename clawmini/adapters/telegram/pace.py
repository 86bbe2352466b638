"""Telegram's pace: a message a second in a chat, 20 a minute in a group, and 30 a second in all."""

import time
from collections.abc import Callable

from clawmini.adapters.platform import Passing

BURST = 5
_CHAT_SECONDS = 1.0
_GROUP_SECONDS = 60 / (20 - BURST)
_OVERALL_SECONDS = 1 / (30 - BURST)
_LONGEST_WAIT_SECONDS = 10
_OVERALL = 0  # No chat has this id.


class Pace:
    """`_paid_until` has, for each chat, when its messages so far would all have gone if there were no bursts."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._paid_until: dict[int, float] = {}
        self._held_until: dict[int, float] = {}

    def hold(self, chat: int, seconds: float) -> None:
        now = self._clock()
        self._held_until = {chat: until for chat, until in self._held_until.items() if until > now}
        self._held_until[chat] = now + seconds

    def held(self, chat: int) -> float:
        """The seconds that are left of what Telegram asked for."""
        return max(0, self._held_until.get(chat, 0) - self._clock())

    def take(self, chat: int) -> float:
        """Take a message's turn and give 0, or give the seconds after which to ask again. A long wait is raised."""
        now = self._clock()
        gaps = {chat: _GROUP_SECONDS if chat < 0 else _CHAT_SECONDS, _OVERALL: _OVERALL_SECONDS}
        paid = self._paid_until = {key: until for key, until in self._paid_until.items() if until > now}
        wait = max(self.held(chat), *(paid.get(key, now) - (BURST - 1) * gap - now for key, gap in gaps.items()))
        if wait > _LONGEST_WAIT_SECONDS:
            raise Passing("Telegram asks the bot to slow down.", wait)
        if not wait:
            paid |= {key: paid.get(key, now) + gap for key, gap in gaps.items()}
        return wait
