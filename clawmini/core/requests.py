"""The one life of every request: pending, then an answer, then at most one run."""

from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import limits, subagents, text, turns
from clawmini.core.content import Content, Result, Text
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, Forbidden, Full, NotFound, Refused
from clawmini.core.request_kinds import KINDS, LASTING
from clawmini.core.state import Chat, Request

ID_ALPHABET = "23456789ABCDEFGHJKMNPQRSTVWXYZ"  # Without 0, 1, I, L, O and U, which are taken for one another.
ID_LENGTH = 6
DEFAULT_GRANT_SECONDS = 3600

_RULES = e.Actor("system", "rules")
_ALREADY = {
    "approved": "is already approved",
    "running": "is already approved, and is running",
    "succeeded": "was already approved, and has run",
    "failed": "was already approved, and failed",
    "unknown": "was already approved, and its outcome is unknown",
    "rejected": "was already rejected",
    "expired": "has expired",
    "cancelled": "was cancelled",
}


def check_room(chat: Chat) -> None:
    untold = sum(turn.source == "request" for turn in chat.queued)
    if len(chat.requests) + untold >= limits.OPEN_REQUESTS:
        raise Full(
            f"This chat has {limits.OPEN_REQUESTS} open requests. "
            "Wait for answers, or withdraw some with `clawmini-lite requests cancel ID`."
        )


def file(chat: Decision[Chat], event: e.RequestOpened, pinned: Content | None) -> None:
    turn = turns.check_may_file(chat.state, event.turn)
    event = replace(event, restrictions=turn.restrictions, subagent=turn.subagent)
    if turn.callback and event.has_callback and event.rule != "ask":
        # Such a chain would go on for ever with no answer from the user, and outrun /stop.
        raise Forbidden("A callback may not use --then on a policy that runs unasked. Leave it out: the call waits.")
    check_room(chat.state)
    opened = chat.emit(event, pinned, cause=event.turn)
    if event.rule != "ask":
        chat.emit(e.RequestApproved(event.request, opened, event.rule), cause=opened, actor=_RULES)


def already_answered(request: Request) -> Conflict:
    return Conflict(f"Request {request.id} {_ALREADY[request.status]}. Nothing was changed.")


def _pending(chat: Chat, request_id: str) -> Request:
    request = chat.request(request_id)
    if request is None:
        raise NotFound(f"This chat has no open request {request_id}. /pending lists those that it has.")
    if request.status != "pending":
        raise already_answered(request)
    return request


def _answerable(chat: Decision[Chat], request_id: str) -> Request | None:
    """The request that the user is answering, or None if the answer comes too late and closes it as expired."""
    if chat.actor.kind != "user":
        raise Forbidden("Only the user can answer a request.")
    request = _pending(chat.state, request_id)
    if request.filed.expires_at <= chat.now:
        _expire(chat, request)
        return None
    return request


def approve(
    chat: Decision[Chat],
    request_id: str,
    edited: Content | None = None,
    cause: int | None = None,
    scope: e.Scope | None = None,
    seconds: float = DEFAULT_GRANT_SECONDS,
) -> bool:
    """Approve a request, or return False if it has just expired. `seconds` goes with the scope `timed`."""
    request = _answerable(chat, request_id)
    if request is None:
        return False
    cause = cause or request.opened
    filed, scopes = request.filed, KINDS[request.filed.kind].scopes
    if scope and scope not in (scopes or ("once",)):
        offered = " or ".join(LASTING[it] for it in scopes) or "for one run"
        word = "the time" if scope == "timed" else f"`{scope}`"
        raise Refused(
            f"Request {request_id} is of the kind {filed.kind}, which is approved {offered}. Leave out {word}."
        )
    if scope == "timed" and not 1 <= seconds <= limits.LONGEST_GRANT_SECONDS:
        raise Refused(f"A grant may last from 1 second to {text.duration(limits.LONGEST_GRANT_SECONDS)}.")
    if scopes:
        until = chat.now + int(seconds * 1000) if scope == "timed" else None
        granted = e.RequestApproved(
            request_id, request.pinned, "ask", scope or scopes[0], filed.destinations, filed.grants, until
        )
        _tell_agent(chat, request, chat.emit(granted, cause=cause))
        return True
    pinned = chat.emit(e.RequestEdited(request_id), edited, cause=cause) if edited else request.pinned
    chat.emit(e.RequestApproved(request_id, pinned, "ask"), cause=cause)
    return True


def reject(chat: Decision[Chat], request_id: str, reason: str, cause: int | None = None) -> bool:
    """Reject a request, or return False if it has just expired."""
    request = _answerable(chat, request_id)
    if request is None:
        return False
    rejected = e.RequestRejected(request_id, destinations=request.filed.destinations)
    _tell_agent(chat, request, chat.emit(rejected, Text(reason), cause=cause or request.opened))
    return True


def check_own(chat: Chat, request: Request, turn_id: int) -> None:
    turn, filed = turns.check_may_file(chat, turn_id), request.filed
    is_same_subagent = (filed.subagent and filed.subagent.id) == (turn.subagent and turn.subagent.id)
    if KINDS[filed.kind].is_the_users:
        raise Forbidden(f"Request {request.id} is for the user alone.")
    if filed.agent != turn.agent or not is_same_subagent:
        raise Forbidden(f"Request {request.id} was filed by another agent.")


def withdraw(chat: Decision[Chat], request_id: str, turn_id: int) -> None:
    check_own(chat.state, _pending(chat.state, request_id), turn_id)
    chat.emit(e.RequestCancelled(request_id, "withdrawn"), cause=turn_id)


def cancel_all(chat: Decision[Chat], reason: e.CancelReason, cause: int | None) -> None:
    for request in list(chat.state.requests.values()):
        if request.status != "running":
            chat.emit(e.RequestCancelled(request.id, reason), cause=cause)


def overdue(chat: Chat, now: int) -> list[Request]:
    return [request for request in chat.pending if request.filed.expires_at <= now]


def expire_overdue(chat: Decision[Chat]) -> None:
    for request in overdue(chat.state, chat.now):
        _expire(chat, request)


def _expire(chat: Decision[Chat], request: Request) -> None:
    expired = e.RequestExpired(request.id, destinations=request.filed.destinations)
    _tell_agent(chat, request, chat.emit(expired, cause=request.opened, actor=_RULES))


def claim(chat: Decision[Chat], request_id: str, worker: str) -> None:
    request = chat.state.requests.get(request_id)
    if request is None or request.status != "approved":
        return
    if request.opened < chat.state.last_loss:  # Lost events were put back, perhaps without the claim among them.
        chat.emit(e.RequestCancelled(request_id, "log_damaged"), cause=chat.state.last_loss)
    else:
        chat.emit(e.ActionStarted(request_id, worker), cause=request.last)


def owned(chat: Chat, request_id: str, worker: str) -> Request | None:
    request = chat.requests.get(request_id)
    return request if request and request.worker == worker else None


def end(
    chat: Decision[Chat],
    request_id: str,
    worker: str,
    outcome: e.ActionOutcome,
    result: Result,
    exit_code: int | None = None,
) -> None:
    if request := owned(chat.state, request_id, worker):
        ended = e.ActionEnded(request_id, request.pinned, request.filed.rule, outcome, exit_code, request.filed.kind)
        _tell_agent(chat, request, chat.emit(ended, result, cause=request.last))


def _tell_agent(chat: Decision[Chat], request: Request, closing: int) -> None:
    """Queue a turn with the outcome.

    That is so even for an agent that waits: the turn stands behind the waiting one, which takes it off the queue.
    If the waiter has died, the outcome is still not lost.
    """
    filed = request.filed
    caller_has_it = KINDS[filed.kind].ends_with_turn or (filed.rule != "ask" and not filed.has_callback)
    if caller_has_it or KINDS[filed.kind].is_the_users or not chat.state.exists:
        return
    waiting = filed.waits and filed.turn in chat.state.turns
    session = filed.session if waiting else chat.state.session_of(filed.agent)
    callback = request.pinned if filed.has_callback else None
    turn = e.TurnQueued(closing, filed.agent, session, "request", (closing,), callback, filed.restrictions)
    if filed.subagent:
        subagents.wake(chat, subagents.filer_of(chat.state, request), replace(turn, subagent=filed.subagent))
    else:
        chat.emit(turn, cause=closing)
