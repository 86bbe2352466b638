"""Who may come in over the network: login links, the browser sessions that they give, and tokens."""

import re

from msgspec import Struct

from clawmini.core import events as e
from clawmini.core import limits, text
from clawmini.core.content import Text
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, Forbidden, Full, NotFound, Refused

SOCKET_DOOR = "cli"
BROWSER_DOOR = "web"
TOKEN_DOOR = "token"

_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{limits.NAME_CHARACTERS - 1}}}")
_KEPT = {"link": limits.LOGIN_LINKS, "session": limits.WEB_SESSIONS, "token": limits.TOKENS}


class Credential(Struct, frozen=True):
    issued: e.CredentialIssued
    seq: int
    time: int

    def is_valid(self, now: int) -> bool:
        return self.issued.expires_at is None or now < self.issued.expires_at

    @property
    def actor(self) -> e.Actor:
        return e.Actor("user", TOKEN_DOOR if self.issued.kind == "token" else BROWSER_DOOR, self.issued.id)


class Access(Struct, frozen=True):
    """Each credential by the digest of its secret, the oldest first."""

    credentials: dict[str, Credential] = {}

    def valid(self, kind: e.CredentialKind, now: int) -> list[Credential]:
        return [one for one in self.credentials.values() if one.issued.kind == kind and one.is_valid(now)]

    def find(self, kind: e.CredentialKind, digest: str, now: int) -> Credential | None:
        found = self.credentials.get(digest)
        return found if found and found.issued.kind == kind and found.is_valid(now) else None


def evolve_access(access: Access, record: e.Record) -> Access:
    kept = {digest: one for digest, one in access.credentials.items() if one.is_valid(record.time)}
    match event := record.event:
        case e.CredentialIssued():
            return Access({**kept, event.digest: Credential(event, record.seq, record.time)})
        case e.CredentialRevoked():
            gone = (event.kind, event.id)
            return Access({digest: one for digest, one in kept.items() if (one.issued.kind, one.issued.id) != gone})
        case e.WorkspaceRestored() | e.LossAccepted():  # What is missing may have been a revocation.
            return Access()
    return access


def _require_socket(actor: e.Actor) -> None:
    """A stolen credential must not outlive its revocation through one that it made."""
    if actor.door != SOCKET_DOOR:
        raise Forbidden(
            "Tokens and login links are made only on the server, with `clawmini tokens` and `clawmini web`."
        )


def require_person(actor: e.Actor) -> None:
    if actor.door == TOKEN_DOOR:
        raise Forbidden("A token cannot list or revoke credentials. Use `clawmini tokens` or `clawmini web`.")


def _make_room(access: Decision[Access], kind: e.CredentialKind) -> None:
    if len(held := access.state.valid(kind, access.now)) >= _KEPT[kind]:
        access.emit(e.CredentialRevoked(kind, held[0].issued.id, "displaced"))


def issue_token(access: Decision[Access], name: str, digest: str, *, read_only: bool) -> None:
    _require_socket(access.actor)
    if not _NAME.fullmatch(name):
        raise Refused(
            f"{text.quote(name[:80])} cannot name a token. "
            f"Use up to {limits.NAME_CHARACTERS} letters, digits, dots, dashes and underscores."
        )
    names = [one.issued.id for one in access.state.valid("token", access.now)]
    if name in names:
        raise Conflict(f"There is a token {name} already. Choose another name, or run `clawmini tokens revoke {name}`.")
    if len(names) >= limits.TOKENS:
        raise Full(f"There may be {limits.TOKENS} tokens. Revoke one with `clawmini tokens revoke`.")
    access.emit(e.CredentialIssued("token", name, digest, read_only=read_only))


def issue_link(access: Decision[Access], link_id: str, digest: str) -> int:
    """Return when it expires."""
    _require_socket(access.actor)
    _make_room(access, "link")
    expires_at = access.now + limits.LOGIN_LINK_SECONDS * 1000
    access.emit(e.CredentialIssued("link", link_id, digest, expires_at))
    return expires_at


def log_in(access: Decision[Access], link_digest: str, digest: str, browser: str) -> None:
    """Trade a link for a session, which takes over the link's id."""
    link = access.state.find("link", link_digest, access.now)
    if link is None:
        raise Forbidden("This link has been used or has expired. Run `clawmini web` for a new one.")
    actor, expires_at = link.actor, access.now + limits.WEB_SESSION_SECONDS * 1000
    access.emit(e.CredentialRevoked("link", link.issued.id, "used"), cause=link.seq, actor=actor)
    _make_room(access, "session")
    access.emit(
        e.CredentialIssued("session", link.issued.id, digest, expires_at), Text(browser), cause=link.seq, actor=actor
    )


def revoke(access: Decision[Access], kind: e.CredentialKind, which: str | None) -> list[str]:
    """Revoke one or all, and return their ids. With all sessions go the links that could still give one."""
    require_person(access.actor)
    chosen = [one for one in access.state.valid(kind, access.now) if which in (None, one.issued.id)]
    if which is not None and not chosen:
        command = "tokens list" if kind == "token" else "web sessions"
        raise NotFound(f"There is no {kind} {text.quote(which[:80])}. `clawmini {command}` lists them.")
    links = access.state.valid("link", access.now) if which is None and kind == "session" else []
    for one in (*chosen, *links):
        access.emit(e.CredentialRevoked(one.issued.kind, one.issued.id, "asked"), cause=one.seq)
    return [one.issued.id for one in chosen]
