"""The rules for subagents: who may start and control one, how many run, and who hears of its end."""

from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.content import Brief, Message
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, Forbidden, Full, NotFound
from clawmini.core.restrictions import combined
from clawmini.core.state import Chat, Request, Turn
from clawmini.core.subagent_state import Subagent


def of_turn(chat: Chat, turn: Turn) -> Subagent | None:
    subagent = chat.subagents.by_id.get(turn.subagent.id) if turn.subagent else None
    return subagent if subagent and subagent.origin.session == turn.session else None


def live_turns(chat: Chat, subagent: Subagent) -> list[Turn]:
    session = subagent.origin.session
    return [turn for turn in chat.turns.values() if turn.subagent and turn.session == session and not turn.stop]


def open_requests(chat: Chat, subagent: Subagent) -> list[Request]:
    filers = ((request, filer_of(chat, request)) for request in chat.requests.values())
    return [request for request, filer in filers if filer and filer.id == subagent.id]


def filer_of(chat: Chat, request: Request) -> Subagent | None:
    """A later subagent may have the id of a deleted one, whose requests are not its own."""
    subagent = chat.subagents.by_id.get(request.filed.subagent.id) if request.filed.subagent else None
    return subagent if subagent and subagent.spawned < request.opened else None


def children(chat: Chat, subagent: Subagent) -> list[Subagent]:
    return [child for child in chat.subagents.by_id.values() if child.origin.parent == subagent.id]


def is_busy(chat: Chat, subagent: Subagent) -> bool:
    """Whether it works, or waits for something that will wake it."""
    has_own_work = live_turns(chat, subagent) or (subagent.outcome != "stopped" and open_requests(chat, subagent))
    return bool(has_own_work) or any(is_busy(chat, child) for child in children(chat, subagent))


def owned_by(chat: Chat, turn: Turn) -> list[Subagent]:
    """A caller's direct children. Those of a chat's agent are its own in every session."""
    if turn.subagent:
        caller = of_turn(chat, turn)
        return children(chat, caller) if caller else []
    return [one for one in chat.subagents.by_id.values() if (one.origin.parent, one.origin.owner) == (None, turn.agent)]


def child(chat: Chat, turn: Turn, subagent_id: str) -> Subagent:
    for subagent in owned_by(chat, turn):
        if subagent.id == subagent_id:
            return subagent
    raise NotFound(f"You have no subagent {subagent_id[:80]!r}. `clawmini-lite subagents list` shows yours.")


def users_session(chat: Chat, turn: Turn) -> str:
    """The session that the turn works for, which has the user's answers about the network."""
    subagent = of_turn(chat, turn)
    if subagent and subagent.origin.parent:
        subagent = chat.subagents.by_id.get(subagent.origin.parent)
    return subagent.prompt.reply_to if subagent and subagent.prompt else turn.session


def levels_below(chat: Chat, turn: Turn) -> int:
    """How many levels of subagents the turn may have under it."""
    subagent = of_turn(chat, turn)
    return 2 if subagent is None else 0 if subagent.origin.parent else 1


def with_a_place(chat: Chat, waiting: list[Turn]) -> list[Turn]:
    """Those turns that the limit lets start. Each level has its own places, so no parent takes its child's."""
    taken = [levels_below(chat, turn) for turn in chat.running if turn.subagent]
    placed = []
    for turn in waiting:
        level = levels_below(chat, turn)
        if turn.subagent is None or taken.count(level) < limits.SUBAGENTS_AT_ONCE:
            placed.append(turn)
            taken += [level] if turn.subagent else []
    return placed


def _part_of(turn: Turn, subagent_id: str) -> e.SubagentRef:
    return e.SubagentRef(subagent_id, turn.subagent.turn if turn.subagent else turn.id)


def _make_room(chat: Decision[Chat], caller: Turn) -> None:
    state = chat.state
    if len(state.subagents.by_id) < limits.SUBAGENTS_KEPT:
        return
    for old in state.subagents.by_id.values():
        if not is_busy(state, old) and not children(state, old) and old.ended not in state.turns:
            chat.emit(e.SubagentDeleted(old.id), cause=caller.id)
            return
    raise Full(f"This chat has {limits.SUBAGENTS_KEPT} subagents at work. Wait for some, or stop them.")


def spawn(
    chat: Decision[Chat],
    caller: Turn,
    subagent_id: str,
    agent: str,
    session: str,
    profile: str | None = None,
    restrictions: e.Restrictions | None = None,
    brief: Brief | None = None,
) -> Subagent:
    parent = of_turn(chat.state, caller)
    if caller.subagent and (parent is None or parent.origin.parent):
        raise Forbidden("Subagents go two levels deep, and you are on the second. Do this work yourself.")
    if subagent_id in chat.state.subagents.by_id:
        raise Conflict(f"This chat has a subagent {subagent_id!r} already. Choose another id, or leave out --id.")
    _make_room(chat, caller)
    spawned = e.SubagentSpawned(
        subagent=_part_of(caller, subagent_id),
        agent=agent,
        session=session,
        owner=caller.agent,
        parent=parent.id if parent else None,
        profile=profile,
        restrictions=combined(restrictions, caller.restrictions),
    )
    chat.emit(spawned, brief, cause=caller.id)
    return chat.state.subagents.by_id[subagent_id]


def prompt(chat: Decision[Chat], caller: Turn, subagent: Subagent, message: Message, *, waits: bool) -> None:
    if caller.stop:
        raise Forbidden("This turn is being stopped, and can start nothing more.")
    if chat.state.subagents.prompts >= limits.SUBAGENT_PROMPTS:
        raise Full(
            f"Subagents have had {limits.SUBAGENT_PROMPTS} prompts since the user last wrote. "
            "Tell the user where the work stands, and end your turn."
        )
    if chat.state.subagents.today >= limits.SUBAGENT_PROMPTS_A_DAY and chat.now < chat.state.subagents.day_ends:
        raise Full(
            f"Subagents have had {limits.SUBAGENT_PROMPTS_A_DAY} prompts in a day, with no word from the user. "
            "Do the work yourself, or tell the user where it stands."
        )
    if sum(turn.source == "subagent" for turn in chat.state.queued) >= limits.QUEUED_SUBAGENT_TURNS:
        raise Full(
            f"{limits.QUEUED_SUBAGENT_TURNS} prompts and results of subagents are waiting. "
            "Wait for some, or end your turn."
        )
    origin, ref = subagent.origin, _part_of(caller, subagent.id)
    prompted = e.SubagentPrompted(ref, origin.session, caller.id, caller.session, waits, caller.restrictions)
    seq = chat.emit(prompted, message, cause=caller.id)
    restrictions = combined(origin.restrictions, caller.restrictions)
    chat.emit(e.TurnQueued(seq, origin.agent, origin.session, "subagent", (seq,), None, restrictions, ref), cause=seq)


def wake(chat: Decision[Chat], subagent: Subagent | None, turn: e.TurnQueued) -> None:
    """Give a subagent the turn that follows from its own work, unless it has been stopped or deleted since."""
    if subagent and subagent.outcome != "stopped":
        chat.emit(replace(turn, session=subagent.origin.session), cause=turn.turn)


def report(
    chat: Decision[Chat],
    subagent: Subagent,
    outcome: e.SubagentOutcome,
    *,
    ending: int | None = None,
    cause: int | None,
    tells_parent: bool,
) -> None:
    """End a run. The parent's turn is queued even if it waits: it then takes that off the queue, as for a request."""
    origin, asked = subagent.origin, subagent.prompt
    if asked is None:
        return
    waiter = chat.state.turns.get(asked.turn) if asked.waits else None
    announced = tells_parent and waiter is None
    ended = e.SubagentEnded(asked.subagent, origin.session, outcome, ending, subagent.said, origin.parent, announced)
    seq = chat.emit(ended, cause=cause)
    if not tells_parent:
        return
    turn = e.TurnQueued(seq, origin.owner, asked.reply_to, "subagent", (seq,), restrictions=asked.restrictions)
    if origin.parent is None:
        chat.emit(turn, cause=seq)
    else:
        ref = e.SubagentRef(origin.parent, asked.subagent.turn)
        wake(chat, chat.state.subagents.by_id.get(origin.parent), replace(turn, subagent=ref))


def conclude(chat: Decision[Chat], turn: Turn, outcome: e.TurnOutcome, ending: int) -> None:
    """What follows from the end of a subagent's turn. One that was stopped has been reported already."""
    subagent = of_turn(chat.state, turn)
    if subagent is None or turn.stop:
        return
    # Only a turn that can have changed nothing is safe to repeat unasked.
    is_harmless = turn.restrictions and turn.restrictions.read_only and turn.restrictions.no_filing
    if outcome == "crashed" and is_harmless and subagent.crashes <= limits.SUBAGENT_REPEATS:
        chat.emit(turn.again(ending), cause=ending)
    elif outcome != "succeeded":
        report(chat, subagent, "failed", ending=ending, cause=ending, tells_parent=True)
    elif not live_turns(chat.state, subagent):
        report(chat, subagent, "completed", ending=ending, cause=ending, tells_parent=True)
