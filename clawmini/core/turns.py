"""The rules of a chat's queue: who waits, who may start, and how a turn is stopped and closed."""

import functools

from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import limits, subagents
from clawmini.core.content import TurnResult
from clawmini.core.decision import Decision
from clawmini.core.errors import Forbidden, Full
from clawmini.core.request_kinds import KINDS
from clawmini.core.restrictions import ASK, combined
from clawmini.core.state import Chat, Turn
from clawmini.core.subagent_state import Subagent


def check_room(chat: Chat) -> None:
    if len(chat.queued) >= limits.QUEUED_TURNS:
        raise Full(f"The queue is full: {limits.QUEUED_TURNS} messages are waiting. Wait, or empty it with /stop.")


def _of_the_mode(chat: Chat) -> e.Restrictions | None:
    """For each turn that starts now. A message that is sent now keeps them, even if it starts after the mode's end."""
    return ASK if chat.ask_mode else None


def enqueue(chat: Decision[Chat], message: int, agent: str, session: str) -> None:
    check_room(chat.state)
    chat.emit(e.TurnQueued(message, agent, session, "user", (message,), None, _of_the_mode(chat.state)), cause=message)


def startable(chat: Chat) -> list[Turn]:
    """The first turn of each session, unless one runs there or too many subagents do.

    Turns that quiet hours have put off stand in a line of their own, so that no reply waits behind them.
    """
    first: dict[tuple[str, bool], Turn] = {}
    taken = set()
    for turn in chat.turns.values():
        if turn.worker is None:
            first.setdefault((turn.session, turn.is_put_off), turn)
        else:
            taken.add(turn.session)
    waiting = [turn for turn in first.values() if turn.session not in taken]
    return subagents.with_a_place(chat, waiting) if chat.subagents.by_id else waiting


def works_in(chat: Chat, directory: str) -> bool:
    return any(turn.directory == directory for turn in chat.running)


def start(
    chat: Decision[Chat],
    turn_id: int,
    worker: str,
    directory: str,
    environment: str,
    tools: tuple[str, ...] | None = None,
) -> bool:
    """`tools` are those to which its skills limit it."""
    if all(turn.id != turn_id for turn in startable(chat.state)):
        return False
    for request in chat.state.pending if chat.state.requests else ():
        if request.filed.kind == "budget" and request.filed.agent == chat.state.turns[turn_id].agent:
            chat.emit(e.RequestCancelled(request.id, "needless"), cause=turn_id)
    added = combined(_of_the_mode(chat.state), None if tools is None else e.Restrictions(tools=tools))
    chat.emit(e.TurnStarted(turn_id, worker, directory, environment, added), cause=turn_id)
    return True


def owned(chat: Chat, turn_id: int, worker: str) -> Turn | None:
    turn = chat.turns.get(turn_id)
    return turn if turn and turn.worker == worker else None


def speaking(chat: Chat, turn_id: int) -> Turn:
    """The turn that an agent's call comes from, which must still be under way."""
    turn = chat.turns.get(turn_id)
    if turn is None or turn.worker is None or turn.outlived_chat or not chat.exists:
        raise Forbidden("This turn has ended, and its token with it.")
    if turn_id in chat.timetable.closings:
        raise Forbidden("This session has timed out, so nothing can be sent or started. Answer with your summary.")
    return turn


def check_may_file(chat: Chat, turn_id: int) -> Turn:
    """The turn that an agent's call comes from, which must be free to file a request or a job."""
    turn = speaking(chat, turn_id)
    if turn.restrictions and turn.restrictions.no_filing:
        raise Forbidden(
            "This turn may only read, and has no right to requests or jobs. Say in your reply what is needed."
        )
    return turn


def end(
    chat: Decision[Chat],
    turn_id: int,
    worker: str,
    outcome: e.TurnOutcome,
    result: TurnResult,
    exit_code: int | None = None,
    external_id: str | None = None,
    failure: e.Failure | None = None,
) -> None:
    if turn := owned(chat.state, turn_id, worker):
        if external_id and not turn.outlived_chat:  # A chat that was made again must not resume the old conversation.
            chat.emit(e.SessionLinked(turn.agent, turn.session, external_id), cause=turn_id)
        for request in chat.state.pending:
            if request.filed.turn == turn_id and KINDS[request.filed.kind].ends_with_turn:
                chat.emit(e.RequestCancelled(request.id, "turn_ended"), cause=turn_id)
        ended = e.TurnEnded(turn_id, turn.session, outcome, exit_code, failure, turn.subagent, turn.metered)
        subagents.conclude(chat, turn, outcome, chat.emit(ended, result, cause=turn_id))


def _halt(chat: Decision[Chat], turns: list[Turn], reason: e.StopReason, cause: int | None) -> None:
    for turn in turns:
        if turn.worker is None:
            chat.emit(e.TurnDropped(turn.id, reason), cause=cause)
        elif turn.stop is None:
            chat.emit(e.StopRequested(turn.id, reason), cause=cause)


def stop_subagent(chat: Decision[Chat], subagent: Subagent, cause: int | None, *, tells_parent: bool = False) -> bool:
    """Stop it with all that could wake it again. Return whether there was anything to stop."""
    if not subagents.is_busy(chat.state, subagent):
        return False
    for child in subagents.children(chat.state, subagent):
        stop_subagent(chat, child, cause)
    _halt(chat, subagents.live_turns(chat.state, subagent), "stopped", cause)
    for request in subagents.open_requests(chat.state, subagent):
        if request.status == "pending":
            chat.emit(e.RequestCancelled(request.id, "subagent_stopped"), cause=cause)
    subagents.report(chat, subagent, "stopped", cause=cause, tells_parent=tells_parent)
    return True


def delete_subagent(chat: Decision[Chat], subagent: Subagent, cause: int | None) -> None:
    stop_subagent(chat, subagent, cause)
    for gone in (*subagents.children(chat.state, subagent), subagent):
        chat.emit(e.SubagentDeleted(gone.id), cause=cause)


def stop(chat: Decision[Chat], cause: int | None) -> None:
    for subagent in chat.state.subagents.by_id.values():
        if subagent.origin.parent is None:
            stop_subagent(chat, subagent, cause)
    _halt(chat, list(chat.state.turns.values()), "stopped", cause)


def interrupt(chat: Decision[Chat], message: int, agent: str, session: str, *, has_text: bool) -> bool:
    """Replace the session's turns by one that has all of their messages. Return whether there is such a turn.

    Only the user's own words are combined, so that no other text can pass for theirs. Other turns keep their place.
    """
    turns = [
        turn
        for turn in chat.state.turns.values()
        if turn.session == session and not (turn.stop or turn.subagent) and (turn.is_message or turn.worker)
    ]
    _halt(chat, turns, "interrupted", message)
    prompts = [seq for turn in turns if turn.is_message for seq in turn.prompts]
    if has_text:
        prompts.append(message)
    if len(prompts) > limits.QUEUED_TURNS + 2:
        raise Full("Too many messages have been combined already. Wait for the turn, or end it with /stop.")
    if prompts:
        check_room(chat.state)
        inherited = (turn.inherited for turn in turns if turn.is_message)
        restrictions = functools.reduce(combined, inherited, _of_the_mode(chat.state))
        chat.emit(e.TurnQueued(message, agent, session, "user", tuple(prompts), None, restrictions), cause=message)
    return bool(prompts)


def retry(chat: Decision[Chat], message: int) -> bool:
    turn = chat.state.unfinished
    if turn is None:
        return False
    check_room(chat.state)
    chat.emit(turn.again(message), cause=message)
    return True


def _would_have_the_same_rights(chat: Chat, waiting: Turn, running: Turn) -> bool:
    """A skill's list is known only at the start, but two of the user's messages have the same skills."""
    has = running.restrictions or e.Restrictions()
    would = combined(waiting.restrictions, _of_the_mode(chat)) or e.Restrictions()
    if waiting.source == running.source == "user":
        would = replace(would, tools=has.tools)
    return would == has


def waiting_behind(chat: Chat, turn_id: int) -> list[Turn]:
    """The queued messages that a running turn may take over."""
    running = speaking(chat, turn_id)
    place = (running.agent, running.session)
    waiting = [turn for turn in chat.queued if (turn.agent, turn.session) == place and turn.converses]
    waiting = [turn for turn in waiting if not turn.is_put_off and _would_have_the_same_rights(chat, turn, running)]
    return [turn for turn in waiting if turn.source == "user" or not running.began_unconfined]


def deliver(chat: Decision[Chat], turn_id: int, to: int) -> None:
    """Drop a queued turn, because the running turn `to` is given its message."""
    if any(turn.id == turn_id for turn in chat.state.queued):
        chat.emit(e.TurnDropped(turn_id, "delivered"), cause=to)
