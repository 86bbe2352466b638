"""Making, checking and revoking the credentials of the web listener. Only their digests are ever stored."""

import contextlib
import secrets
from collections.abc import Callable
from typing import TypeVar

import msgspec

from clawmini.core import access, text
from clawmini.core.access import Access, Credential
from clawmini.core.content import Text
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, NotFound, Unavailable
from clawmini.core.events import Actor, CredentialKind
from clawmini.core.streams import ACCESS
from clawmini.service import web_address
from clawmini.service.runtime import Runtime
from clawmini.service.times import timestamp
from clawmini.store.blobs import digest_of

Outcome = TypeVar("Outcome")

_TOKEN_PREFIX = "clawmini_"  # So that a scanner for leaked secrets can know one.
_BROWSER_CHARACTERS = 200


class NewToken(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A misspelt `readOnly` must not give a token that may do everything."""

    name: str
    read_only: bool = False


class Token(msgspec.Struct, rename="camel"):
    name: str
    read_only: bool
    created_at: str


class IssuedToken(msgspec.Struct, rename="camel"):
    name: str
    read_only: bool
    token: str


class Session(msgspec.Struct, rename="camel"):
    """`browser` is what the browser called itself."""

    id: str
    browser: str
    created_at: str
    expires_at: str


class LinkWish(msgspec.Struct):
    """`address` begins the link, in place of `webUrl`."""

    address: str | None = None


class Link(msgspec.Struct, rename="camel"):
    url: str
    expires_at: str


class Revoked(msgspec.Struct):
    revoked: list[str]


def _digest(secret: str) -> str:
    return digest_of(secret.encode(errors="replace"))


async def _decide(runtime: Runtime, actor: Actor, rule: Callable[[Decision[Access]], Outcome]) -> Outcome:
    """The checkpoint is written at once, so that cutting a revocation off the stream's end shows."""
    outcome = await runtime.journal.decide(ACCESS, actor, rule)
    with contextlib.suppress(Unavailable):
        await runtime.journal.flush()
    return outcome


async def identify(runtime: Runtime, kind: CredentialKind, secret: str) -> Credential | None:
    return (await runtime.journal.state(ACCESS)).find(kind, _digest(secret), runtime.clock())


async def create_token(runtime: Runtime, actor: Actor, new: NewToken) -> IssuedToken:
    secret = _TOKEN_PREFIX + secrets.token_hex(32)
    await _decide(
        runtime, actor, lambda log: access.issue_token(log, new.name, _digest(secret), read_only=new.read_only)
    )
    return IssuedToken(new.name, new.read_only, secret)


async def create_link(runtime: Runtime, actor: Actor, wish: LinkWish) -> Link:
    """The secret is the link's fragment, which a browser sends to no server or proxy."""
    address = wish.address or web_address.url(runtime.workspace, runtime.settings.current().file.web)
    if address is None:
        raise Conflict("Nothing listens for browsers. `clawmini web` starts that, or says what is in the way.")
    link_id, secret = secrets.token_hex(4), secrets.token_urlsafe(24)
    expires_at = await _decide(runtime, actor, lambda log: access.issue_link(log, link_id, _digest(secret)))
    return Link(f"{address}/login#{secret}", timestamp(expires_at))


async def log_in(runtime: Runtime, link_secret: str, browser: str) -> str:
    """Use up a link, and return the secret of a new session."""
    secret = secrets.token_urlsafe(32)
    name = text.visible(browser[:_BROWSER_CHARACTERS].encode(errors="replace").decode())
    await _decide(runtime, runtime.actor, lambda log: access.log_in(log, _digest(link_secret), _digest(secret), name))
    return secret


async def revoke(runtime: Runtime, actor: Actor, kind: CredentialKind, which: str | None) -> Revoked:
    return Revoked(await _decide(runtime, actor, lambda log: access.revoke(log, kind, which)))


async def _valid(runtime: Runtime, actor: Actor, kind: CredentialKind) -> list[Credential]:
    access.require_person(actor)
    return (await runtime.journal.state(ACCESS)).valid(kind, runtime.clock())


async def tokens(runtime: Runtime, actor: Actor) -> list[Token]:
    held = await _valid(runtime, actor, "token")
    return [Token(one.issued.id, one.issued.read_only, timestamp(one.time)) for one in held]


async def _browser(runtime: Runtime, session: Credential) -> str:
    try:
        return (await runtime.log.content_at(ACCESS.name, session.seq, Text)).text
    except NotFound:
        return ""


async def sessions(runtime: Runtime, actor: Actor) -> list[Session]:
    return [
        Session(one.issued.id, await _browser(runtime, one), timestamp(one.time), timestamp(one.issued.expires_at or 0))
        for one in await _valid(runtime, actor, "session")
    ]
