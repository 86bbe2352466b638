"""Proving the log, and going on after damage."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from clawmini.config.atomic import write_atomically
from clawmini.core import chats
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused
from clawmini.core.events import Actor, event_id
from clawmini.core.streams import chat_stream, is_chat, stream_named
from clawmini.service.runtime import Runtime
from clawmini.store.entries import FROM_A_NEWER_VERSION, Flaw
from clawmini.store.verification import Findings, Verification

Progress = Callable[[int], None]


class Finding(msgspec.Struct):
    event: str
    stream: str
    first: int
    last: int
    problem: str
    text: str


class Verdict(msgspec.Struct, rename="camel"):
    ok: bool
    events: int
    streams: int
    accepted_losses: int
    findings: list[Finding]


class Verified(msgspec.Struct):
    at: int
    verdict: Verdict


def _last_file(runtime: Runtime) -> Path:
    """Outside Redis, so that whoever can change the log cannot also vouch for it."""
    return runtime.workspace.state / "last-verification.json"


def last_verification(runtime: Runtime) -> Verified | None:
    try:
        return msgspec.json.decode(_last_file(runtime).read_bytes(), type=Verified)
    except (OSError, msgspec.DecodeError):
        return None


def _finding(flaw: Flaw) -> Finding:
    return Finding(event_id(flaw.stream, flaw.first), *flaw, str(flaw))


async def _examine(runtime: Runtime, progress: Progress) -> Findings:
    """Verify, and stop just those streams that fail."""
    marked = await runtime.log.damage()
    findings = await Verification(runtime.journal, progress).run()
    first_flaws = {flaw.stream: flaw for flaw in reversed(findings.flaws)}
    for stream, flaw in first_flaws.items():
        await runtime.log.mark_damaged(stream, str(flaw))
    for stream in marked.keys() - first_flaws.keys():
        await runtime.log.unmark(stream)
    return findings


async def verify(runtime: Runtime, progress: Progress) -> Verdict:
    found = await _examine(runtime, progress)
    listed = [_finding(flaw) for flaw in found.flaws[:1000]]
    verdict = Verdict(not found.flaws, found.events, found.streams, found.accepted_losses, listed)
    with contextlib.suppress(OSError):  # A full disk must not keep the verdict from the user.
        record = msgspec.json.encode(Verified(runtime.clock(), verdict))
        await asyncio.to_thread(write_atomically, _last_file(runtime), record)
    return verdict


async def rebuild(runtime: Runtime, progress: Progress) -> int:
    position = 0
    async with contextlib.aclosing(runtime.views.rebuild()) as positions:
        async for position in positions:
            progress(position)
    return position


def _recover(decision: Decision[Any], loss: int) -> None:
    if is_chat(decision.stream.name):
        chats.recover(decision, loss)


async def accept_loss(runtime: Runtime, actor: Actor, chat_id: str | None, progress: Progress) -> list[Finding]:
    """Accept what verification finds, in one chat or everywhere. Return what was accepted."""
    flaws = (await _examine(runtime, progress)).flaws
    flaws = [flaw for flaw in flaws if chat_id is None or flaw.stream == chat_stream(chat_id).name]
    if newer := next((flaw for flaw in flaws if flaw.what == FROM_A_NEWER_VERSION), None):
        raise Refused(f"That is no loss ({newer}). After the upgrade, run `clawmini audit verify`.")
    for stream in filter(None, map(stream_named, sorted({flaw.stream for flaw in flaws}))):
        await runtime.journal.accept_loss(stream, actor, [f for f in flaws if f.stream == stream.name], _recover)
    if flaws:
        await rebuild(runtime, progress)
    return [_finding(flaw) for flaw in flaws]
