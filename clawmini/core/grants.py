"""The rules for what a session is granted beyond the settings: more destinations, no sandbox, or anything by a key.

A key begins with the kind of request that grants it, as `read:mail` does. It is in events, so it holds no free text.
"""

from collections.abc import Iterable
from typing import NamedTuple

from clawmini.core import limits
from clawmini.core.decision import Decision
from clawmini.core.errors import Forbidden
from clawmini.core.events import BrowserSwitched, GrantsRevoked, SandboxSwitched
from clawmini.core.state import EVERY_SESSION, Chat, Grant

SANDBOX_OFF = "sandbox-off"
BROWSER = "playwright"


class Granted(NamedTuple):
    """`name` is what the user revokes it by, and `ending` the event that does that."""

    name: str
    agent: str
    session: str
    ending: GrantsRevoked | SandboxSwitched | BrowserSwitched
    grant: Grant | None = None


def all_in(chat: Chat, now: int) -> list[Granted]:
    found = []
    for place, grants in chat.grants.items():
        agent, _, session = place.partition("/")
        if grants.sandbox_is_off:
            found.append(Granted(SANDBOX_OFF, agent, session, SandboxSwitched(agent, session, on=True)))
        if grants.drives_browser:
            found.append(Granted(BROWSER, agent, session, BrowserSwitched(agent, session, on=False)))
        found += [Granted(name, agent, session, GrantsRevoked(agent, session, (name,))) for name in grants.allowed]
        for key, grant in grants.by_key.items():
            if grant.until is None or grant.until > now:
                name = key if key.startswith("read:") else grant.request
                found.append(Granted(name, agent, session, GrantsRevoked(agent, session, grants=(key,)), grant))
    return found


def held(chat: Chat, agent: str, session: str, now: int) -> dict[str, Grant]:
    """The grants that hold, by their keys."""
    timed = chat.grants_of(agent, EVERY_SESSION).by_key
    return {key: it for key, it in timed.items() if (it.until or 0) > now} | chat.grants_of(agent, session).by_key


def pending_for(chat: Chat, agent: str, destination: str) -> str | None:
    asking = (r.id for r in chat.pending if r.filed.agent == agent and destination in r.filed.destinations)
    return next(asking, None)


def unasked(chat: Chat, agent: str, session: str, destinations: Iterable[str]) -> tuple[str, ...]:
    """Those that the user has neither answered for this session nor been asked about, as many as fit on a card."""
    grants = chat.grants_of(agent, session)
    answered = {*grants.allowed, *grants.rejected}
    new = (name for name in destinations if name not in answered and not pending_for(chat, agent, name))
    return tuple(dict.fromkeys(new))[: limits.DESTINATIONS_ON_A_CARD]


def switch_sandbox(chat: Decision[Chat], agent: str, session: str, *, on: bool, cause: int | None) -> None:
    if chat.actor.kind != "user":
        raise Forbidden("Only the user can turn the sandbox on or off.")
    if chat.state.grants_of(agent, session).sandbox_is_off == on:
        chat.emit(SandboxSwitched(agent, session, on), cause=cause)


def revoke(chat: Decision[Chat], agent: str, session: str, destinations: Iterable[str], cause: int | None) -> None:
    if names := tuple(destinations):
        chat.emit(GrantsRevoked(agent, session, names), cause=cause)
