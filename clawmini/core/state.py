"""What a chat is at one moment, and how each event changes it. The state is bounded, however long the history.

The folds put up with an event whose predecessors are missing, because a user may accept the loss of any of them.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.bounded import with_newest, without
from clawmini.core.imports import Imported, evolve_imported
from clawmini.core.request_kinds import KINDS
from clawmini.core.restrictions import combined
from clawmini.core.subagent_state import Subagents, evolve_subagents
from clawmini.core.timetable import Timetable, evolve_timetable

RequestStatus = Literal[
    "pending", "approved", "running", "succeeded", "failed", "unknown", "rejected", "expired", "cancelled"
]
EVERY_SESSION = ""
_CLOSED_REQUESTS_KEPT = 20


class Turn(Struct, frozen=True):
    """It was queued with the `inherited` restrictions. Its start may add to them.

    It `is_held` once a budget has kept it from starting, and `is_put_off` once quiet hours have.
    """

    id: int
    agent: str
    session: str
    source: e.Source
    prompts: tuple[int, ...]
    callback: int | None
    queued_at: int
    worker: str | None = None
    directory: str | None = None
    stop: e.StopReason | None = None
    outlived_chat: bool = False
    began_unconfined: bool = False
    restrictions: e.Restrictions | None = None
    subagent: e.SubagentRef | None = None
    inherited: e.Restrictions | None = None
    routine: str | None = None
    is_held: bool = False
    metered: bool = False
    is_put_off: bool = False

    @property
    def is_message(self) -> bool:
        """Whether its prompts are the user's own words to the agent."""
        return self.source == "user" and not self.routine

    @property
    def converses(self) -> bool:
        """Whether its prompt goes into the agent's conversation."""
        return not self.callback and self.routine != e.COMMIT

    def again(self, new_id: int) -> e.TurnQueued:
        same = (self.agent, self.session, self.source, self.prompts, self.callback, self.inherited, self.subagent)
        return e.TurnQueued(new_id, *same, self.routine)


class Request(Struct, frozen=True):
    """`opened`, `pinned` and `last` number the events that filed it, that hold what runs, and that moved it last."""

    stream: str
    filed: e.RequestOpened
    filed_at: int
    opened: int
    pinned: int
    last: int
    status: RequestStatus = "pending"
    answered_by: e.Actor | None = None
    answered_at: int | None = None
    scope: e.Scope | None = None
    worker: str | None = None
    until: int | None = None

    @property
    def id(self) -> str:
        return self.filed.request

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "running") or (self.status == "approved" and KINDS[self.filed.kind].runs)


class Link(Struct, frozen=True):
    """A program's own id for a session, and the totals of usage that it reported last."""

    agent: str
    session: str
    driver: str
    external_id: str
    totals: e.Usage | None = None


class Grant(Struct, frozen=True):
    """`request` gave it, and was filed by the event `opened`."""

    request: str
    opened: int
    until: int | None = None


class Grants(Struct, frozen=True):
    """What the user has said for one session of one agent. Grants for a time stand under EVERY_SESSION."""

    allowed: tuple[str, ...] = ()
    rejected: tuple[str, ...] = ()
    sandbox_is_off: bool = False
    by_key: dict[str, Grant] = {}
    drives_browser: bool = False


class Chat(Struct, frozen=True):
    exists: bool = False
    turns: dict[int, Turn] = {}
    unfinished: Turn | None = None
    ask_mode: bool = False
    capture: int = 0  # The event that armed /capture-request.
    subagents: Subagents = Subagents()
    sessions: dict[str, str] = {}
    links: dict[str, Link] = {}
    grants: dict[str, Grants] = {}
    requests: dict[str, Request] = {}
    closed_requests: dict[str, Request] = {}
    timetable: Timetable = Timetable()
    warned: str = ""
    last_loss: int = 0
    imported: Imported = Imported()

    def session_of(self, agent: str) -> str:
        return self.sessions.get(agent, "default")

    def link(self, agent: str, session: str, driver: str = "") -> Link | None:
        return self.links.get(f"{agent}/{driver}/{session}")

    def external_id(self, agent: str, session: str, driver: str = "") -> str | None:
        link = self.link(agent, session, driver)
        return link.external_id if link else None

    def grants_of(self, agent: str, session: str) -> Grants:
        return self.grants.get(f"{agent}/{session}") or Grants()

    def lifts_sandbox_for(self, turn: Turn) -> bool:
        """Turning the sandbox off covers only what the user types, and gives way to ask mode."""
        is_typed = turn.source == "user" and turn.inherited is None and not self.ask_mode
        return is_typed and self.grants_of(turn.agent, turn.session).sandbox_is_off

    def request(self, request_id: str) -> Request | None:
        return self.requests.get(request_id) or self.closed_requests.get(request_id)

    @property
    def queued(self) -> list[Turn]:
        return [turn for turn in self.turns.values() if turn.worker is None]

    @property
    def running(self) -> list[Turn]:
        return [turn for turn in self.turns.values() if turn.worker is not None]

    @property
    def pending(self) -> list[Request]:
        return [request for request in self.requests.values() if request.status == "pending"]


def _with_subagents(chat: Chat, record: e.Record) -> Chat:
    """A subagent's session goes with it, so that these never crowd out the chat's own."""
    has_follow_ups = any(turn.source in ("subagent", "request") for turn in chat.turns.values())
    if isinstance(record.event, e.SubagentDeleted) and (gone := chat.subagents.by_id.get(record.event.id)):
        chat = replace(chat, links={key: it for key, it in chat.links.items() if it.session != gone.origin.session})
    return replace(chat, subagents=evolve_subagents(chat.subagents, record, has_follow_ups=has_follow_ups))


def evolve(chat: Chat, record: e.Record) -> Chat:
    if chat.subagents.by_id or chat.subagents.today or isinstance(record.event, e.SubagentSpawned):
        chat = _with_subagents(chat, record)
    if (timetable := evolve_timetable(chat.timetable, chat.turns, record)) is not chat.timetable:
        chat = replace(chat, timetable=timetable)
    match event := record.event:
        case e.TurnQueued() | e.TurnStarted() | e.StopRequested() | e.TurnDropped() | e.TurnEnded():
            return _evolve_turns(chat, event, record.time)
        case e.RequestEvent():
            return _file(chat, evolve_request(chat.requests.get(event.request), record))
        case e.ChatCreated():
            return replace(chat, exists=True, unfinished=None, sessions={}, links={}, grants={}, warned="")
        case e.TranscriptImported() | e.ItemImported():
            return replace(chat, imported=evolve_imported(chat.imported, event))
        case e.ChatDeleted():
            chat = replace(chat, imported=chat.imported.after_deletion(), ask_mode=False, capture=0)
            turns = {turn.id: replace(turn, outlived_chat=True) for turn in chat.turns.values()}
            return replace(chat, exists=False, turns=turns, unfinished=None, sessions={}, links={}, grants={})
        case e.SessionStarted():
            sessions = with_newest(chat.sessions, event.agent, event.session, limits.REMEMBERED_SESSIONS)
            return replace(chat, sessions=sessions)
        case e.SessionLinked() | e.UsageRecorded() | e.TurnHeld():
            return _evolve_marks(chat, event)
        case e.GrantsRevoked():
            grants = chat.grants_of(event.agent, event.session)
            kept = tuple(name for name in grants.allowed if name not in event.destinations)
            by_key = {key: grant for key, grant in grants.by_key.items() if key not in event.grants}
            return _with_grants(chat, event.agent, event.session, replace(grants, allowed=kept, by_key=by_key))
        case e.SandboxSwitched() | e.BrowserSwitched():
            return _with_switch(chat, event)
        case e.AskModeSwitched() | e.SettingsWarned() | e.CaptureSwitched() | e.CaptureEnded():
            return _with_setting(chat, event, record.seq)
        case e.LossAccepted() | e.WorkspaceRestored():
            return _after_gap(chat, record)
    return chat


def _with_switch(chat: Chat, event: e.SandboxSwitched | e.BrowserSwitched) -> Chat:
    grants = chat.grants_of(event.agent, event.session)
    if isinstance(event, e.SandboxSwitched):
        return _with_grants(chat, event.agent, event.session, replace(grants, sandbox_is_off=not event.on))
    return _with_grants(chat, event.agent, event.session, replace(grants, drives_browser=event.on))


def _with_setting(
    chat: Chat, event: e.AskModeSwitched | e.SettingsWarned | e.CaptureSwitched | e.CaptureEnded, seq: int
) -> Chat:
    if isinstance(event, e.CaptureSwitched | e.CaptureEnded):
        return replace(chat, capture=seq if isinstance(event, e.CaptureSwitched) and event.on else 0)
    if isinstance(event, e.AskModeSwitched):
        return replace(chat, ask_mode=event.on)
    return replace(chat, warned=event.digest)


def _after_gap(chat: Chat, record: e.Record) -> Chat:
    """What ended a grant may be among the events that are lost, or that came after the backup. So may a timeout."""
    if isinstance(record.event, e.LossAccepted):
        return replace(chat, last_loss=record.seq, grants={})
    return replace(chat, grants={}, timetable=replace(chat.timetable, spoken={}))


def _with_link(chat: Chat, link: Link) -> Chat:
    key = f"{link.agent}/{link.driver}/{link.session}"
    if not link.external_id:
        return replace(chat, links=without(chat.links, key))
    links = {**without(chat.links, key), key: link}
    if len(links) > limits.REMEMBERED_SESSIONS:  # The sessions of jobs and subagents must not crowd out a current one.
        links = without(links, min(links, key=lambda it: links[it].session == chat.session_of(links[it].agent)))
    return replace(chat, links=links)


def _evolve_marks(chat: Chat, event: e.SessionLinked | e.UsageRecorded | e.TurnHeld) -> Chat:
    if not isinstance(event, e.SessionLinked) and (turn := chat.turns.get(event.turn)):
        if isinstance(event, e.TurnHeld):
            turn = replace(turn, is_put_off=True) if event.reason == "quiet" else replace(turn, is_held=True)
        elif not event.delegated:
            turn = replace(turn, metered=True)
        chat = replace(chat, turns={**chat.turns, turn.id: turn})
    return chat if isinstance(event, e.TurnHeld) else _evolve_links(chat, event)


def _evolve_links(chat: Chat, event: e.SessionLinked | e.UsageRecorded) -> Chat:
    known = chat.link(event.agent, event.session, event.driver)
    if isinstance(event, e.UsageRecorded):
        return _with_link(chat, replace(known, totals=event.totals)) if known and event.totals else chat
    totals = known.totals if known and known.external_id == event.external_id else None
    return _with_link(chat, Link(event.agent, event.session, event.driver, event.external_id, totals))


def _with_grants(chat: Chat, agent: str, session: str, grants: Grants) -> Chat:
    return replace(chat, grants=with_newest(chat.grants, f"{agent}/{session}", grants, limits.REMEMBERED_SESSIONS))


def _with_answer(chat: Chat, request: Request) -> Chat:
    """An answer about grants holds for the session that asked, and for the one that is told of it.

    One for always goes into the settings alone, so that taking it out of them ends it everywhere.
    """
    filed = request.filed
    is_granted = request.scope in ("session", "timed")
    if not (is_granted or (filed.destinations and request.status == "rejected")):
        return chat
    told = filed.session if KINDS[filed.kind].ends_with_turn else chat.session_of(filed.agent)
    for session in dict.fromkeys((EVERY_SESSION,) if request.until else (filed.session, told)):
        grants = chat.grants_of(filed.agent, session)
        if is_granted:
            for key in filed.grants:
                by_key = with_newest(
                    grants.by_key, key, Grant(request.id, request.opened, request.until), limits.SESSION_GRANTS
                )
                grants = replace(grants, by_key=by_key)
            grants = replace(grants, allowed=(grants.allowed + filed.destinations)[-limits.SESSION_GRANTS :])
        else:
            grants = replace(grants, rejected=(grants.rejected + filed.destinations)[-limits.SESSION_GRANTS :])
        chat = _with_grants(chat, filed.agent, session, grants)
    return chat


def _evolve_turns(
    chat: Chat, event: e.TurnQueued | e.TurnStarted | e.StopRequested | e.TurnDropped | e.TurnEnded, time: int
) -> Chat:
    turn = chat.turns.get(event.turn)
    if isinstance(event, e.TurnQueued):
        turn = Turn(event.turn, event.agent, event.session, event.source, event.prompts, event.callback, time)
        if event.restrictions or event.subagent:
            turn = replace(turn, restrictions=event.restrictions, inherited=event.restrictions, subagent=event.subagent)
        if event.routine:
            turn = replace(turn, routine=event.routine)
        if chat.unfinished and chat.unfinished.prompts == turn.prompts:
            chat = replace(chat, unfinished=None)
    elif turn is None:
        return chat
    elif isinstance(event, e.TurnStarted):
        unconfined = chat.lifts_sandbox_for(turn)
        turn = replace(turn, worker=event.worker, directory=event.directory, began_unconfined=unconfined)
        if event.restrictions:
            turn = replace(turn, restrictions=combined(turn.restrictions, event.restrictions))
        for link in chat.links.values():
            if (link.agent, link.session) == (turn.agent, turn.session):  # One in use is the last to be forgotten.
                chat = _with_link(chat, link)
    elif isinstance(event, e.StopRequested):
        turn = replace(turn, stop=event.reason)
    else:
        if (
            isinstance(event, e.TurnEnded)
            and event.outcome not in ("succeeded", "interrupted")
            and not (turn.outlived_chat or turn.subagent or turn.id in chat.timetable.closings)
        ):
            chat = replace(chat, unfinished=turn)
        return replace(chat, turns=without(chat.turns, turn.id))
    return replace(chat, turns={**chat.turns, turn.id: turn})


def evolve_request(request: Request | None, record: e.Record) -> Request | None:
    event = record.event
    if isinstance(event, e.RequestOpened):
        return Request(record.stream, event, record.time, opened=record.seq, pinned=record.seq, last=record.seq)
    if request is None:
        return None
    request = replace(request, last=record.seq)
    match event:
        case e.RequestEdited():
            return replace(request, pinned=record.seq)
        case e.RequestApproved():
            request = replace(request, scope=event.scope, until=event.until)
            return replace(request, status="approved", answered_by=record.actor, answered_at=record.time)
        case e.RequestRejected():
            return replace(request, status="rejected", answered_by=record.actor, answered_at=record.time)
        case e.RequestExpired():
            return replace(request, status="expired")
        case e.RequestCancelled():
            return replace(request, status="cancelled")
        case e.ActionStarted():
            return replace(request, status="running", worker=event.worker)
        case e.ActionEnded():
            return replace(request, status=event.outcome)
    return request


def _file(chat: Chat, request: Request | None) -> Chat:
    if request is None:
        return chat
    if request.is_open:
        return replace(chat, requests={**chat.requests, request.id: request})
    closed = with_newest(chat.closed_requests, request.id, request, _CLOSED_REQUESTS_KEPT)
    return _with_answer(replace(chat, requests=without(chat.requests, request.id), closed_requests=closed), request)
