"""An approved action from its claim to its end. It runs at most once."""

import asyncio
import contextlib
import shutil

import structlog

from clawmini.core import requests
from clawmini.core.content import Result
from clawmini.core.errors import Damaged, Refused, Unavailable
from clawmini.core.state import Request
from clawmini.core.streams import chat_stream
from clawmini.service.approvals import pinning
from clawmini.service.approvals.kinds import Ending, kind_of, pinned_by
from clawmini.service.approvals.requests import chat_of_request
from clawmini.service.running import claims, runs
from clawmini.service.runtime import Runtime
from clawmini.store.heartbeats import Heartbeat

logger = structlog.get_logger()


async def run_action(runtime: Runtime, chat_id: str, request_id: str) -> None:
    """Run it if it is approved and nobody has claimed it. One process must not call this twice at once for one."""
    stream, journal, me = chat_stream(chat_id), runtime.journal, runtime.worker
    request = (await journal.state_as_heard(stream)).requests.get(request_id)
    if request is None or request.status == "pending":
        request = (await journal.state(stream)).requests.get(request_id)
    if request is None or request.status != "approved":
        return
    confirm = claims.confirming(runtime, chat_id, lambda chat: requests.owned(chat, request_id, me))
    await runs.persistently(lambda: journal.decide(stream, runtime.actor, lambda c: requests.claim(c, request_id, me)))
    claimed = await runs.persistently(lambda: journal.states.load(stream, at_least=0))
    if not requests.owned(claimed.state, request_id, me):
        return
    heartbeat = Heartbeat(chat_id, "action", request_id, me)
    async with runs.claimed(runtime, heartbeat, lambda chat: not requests.owned(chat, request_id, me)) as stop:
        await runs.persistently(lambda: journal.checkpoint_now(stream.name, claimed.head))
        try:
            ending = await _work(runtime, request, stop, confirm)
        except Damaged:
            raise
        except Exception as error:
            logger.exception("action_broke")
            ending = Ending("unknown", Result(error=f"clawmini broke ({type(error).__name__}). See `clawmini logs`."))
        finally:
            shutil.rmtree(pinning.copies_folder(runtime, request_id), ignore_errors=True)
        await runs.persistently(
            lambda: journal.decide(stream, runtime.actor, lambda chat: requests.end(chat, request_id, me, *ending))
        )
    logger.info("action_ended", outcome=ending.outcome, policy=request.filed.name)
    await _discard_abandoned_copies(runtime)


async def _discard_abandoned_copies(runtime: Runtime) -> None:
    """A worker that is killed in the middle of an action leaves that action's copies behind."""
    for folder in pinning.all_copies(runtime.workspace).glob("*"):
        with contextlib.suppress(Refused):
            chat = await runtime.journal.state(chat_stream(await chat_of_request(runtime, folder.name)))
            if folder.name not in chat.requests:
                shutil.rmtree(folder, ignore_errors=True)


async def _work(runtime: Runtime, request: Request, stop: asyncio.Future[None], confirm: claims.Confirm) -> Ending:
    try:
        pinned = await runs.persistently(lambda: pinned_by(runtime, request))
        await confirm()
        return await kind_of(request.filed.kind).run(runtime, request, pinned, stop, confirm)
    except (Damaged, Unavailable):
        raise
    except Refused as refusal:
        return Ending("failed", Result(error=f"It was not run. {refusal}"))
