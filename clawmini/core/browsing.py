"""The rules for the browser: who may drive it, and where it may go."""

import re
from typing import Literal

from clawmini.core import subagents, text
from clawmini.core.decision import Decision
from clawmini.core.errors import Forbidden, Refused
from clawmini.core.events import BrowserSwitched
from clawmini.core.state import Chat, Turn

Action = Literal["fetch", "open", "snapshot", "click", "type", "press", "screenshot", "close"]

_NEED_NO_SWITCH = ("fetch", "close")
_ONLY_READ = ("fetch", "open", "snapshot", "close")
_WEB_ADDRESS = re.compile(r"https?://[^\s/\\?#]+([/?#].*)?", re.IGNORECASE)
_BARE_ADDRESS = re.compile(r"(\w[\w.-]*|\[[0-9a-fA-F:]+\])(:\d+)?([/?#].*)?")
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\]")


def switch(chat: Decision[Chat], agent: str, session: str, *, on: bool, cause: int | None) -> None:
    if chat.actor.kind != "user":
        raise Forbidden("Only the user can turn the browser on or off.")
    if chat.state.grants_of(agent, session).drives_browser != on:
        chat.emit(BrowserSwitched(agent, session, on), cause=cause)


def check(chat: Chat, turn: Turn, action: Action) -> None:
    if action not in _ONLY_READ and turn.restrictions and turn.restrictions.read_only:
        raise Forbidden(f"This turn may only read, so it can open a page and take a snapshot, but not {action}.")
    is_on = chat.grants_of(turn.agent, subagents.users_session(chat, turn)).drives_browser
    if action not in _NEED_NO_SWITCH and not is_on:
        raise Forbidden(
            "Driving a browser is off in this session. The user can send /playwright on. "
            "To only read a page, use `clawmini-lite rendered-fetch URL`."
        )


def address(written: str) -> str:
    """Without a scheme, it is https, or http for a server on loopback."""
    written = written.strip()
    if written.isprintable():
        if _WEB_ADDRESS.fullmatch(written):
            return written
        if bare := _BARE_ADDRESS.fullmatch(written):
            return f"{'http' if _LOOPBACK.fullmatch(bare[1].lower()) else 'https'}://{written}"
    raise Refused(
        f"{text.quote(written[:200])} is refused: the browser opens only http and https addresses. "
        "To see a file of yours, serve its folder, as with `python3 -m http.server`."
    )
