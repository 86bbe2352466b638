"""Any commands, by anybody and in any order, keep the promises. The checks read the log, and not the state."""

import collections
import functools
from unittest import mock

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from clawmini.core import chats, limits, requests, turns
from clawmini.core import events as e
from clawmini.core.content import Result, TurnResult
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused
from clawmini.core.state import Chat
from tests.core.story import ACTION, AGENT, STREAM, USER, WORKER, opened

ROOM = 3  # Small limits, so that short runs reach them.

sessions, workers = st.sampled_from("stuv"), st.sampled_from(["w1", "w2"])
actors, picks = st.sampled_from([USER, USER, AGENT, WORKER]), st.integers(0, 3)


def fold(records):
    return functools.reduce(STREAM.evolve, records, STREAM.initial)


def one_of(candidates, pick, otherwise):
    """One of the latest few, since the old ones are mostly closed."""
    return list(candidates)[-1 - pick % len(candidates)] if candidates else otherwise


class Promises(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.limits = mock.patch.multiple(limits, QUEUED_TURNS=ROOM, OPEN_REQUESTS=ROOM, REMEMBERED_SESSIONS=ROOM)
        self.limits.start()
        self.log, self.state, self.now = [], STREAM.initial, 0

    def teardown(self):
        self.limits.stop()

    def decide(self, actor, command, *args, **options):
        decision = Decision(STREAM, self.state, len(self.log), actor, self.now)
        try:
            command(decision, *args, **options)
        except Refused:
            return
        self.log += [record for record, _ in decision.emitted]
        self.state = decision.state

    def write(self, session, command):
        def receive(chat):
            chats.create(chat)
            command(chat, chat.emit(e.MessageReceived("main", session)))

        self.decide(USER, receive)

    def events(self, kind):
        return [record.event for record in self.log if isinstance(record.event, kind)]

    def some_request(self, pick):
        return one_of([event.request for event in self.events(e.RequestOpened)], pick, "none")

    @initialize()
    def begin(self):
        self.send("s")
        self.start_turn(0, "w1")
        self.file(0, "ask", False, False)

    @rule(session=sessions)
    def send(self, session):
        self.write(session, lambda chat, message: turns.enqueue(chat, message, "main", session))

    @rule(session=sessions, has_text=st.booleans())
    def interrupt(self, session, has_text):
        self.write(session, lambda chat, message: turns.interrupt(chat, message, "main", session, has_text=has_text))

    @rule(command=st.sampled_from([turns.stop, turns.retry, lambda chat, _: chats.delete(chat)]))
    def control(self, command):
        self.write("s", command)

    @rule(pick=picks, worker=workers)
    def start_turn(self, pick, worker):
        self.decide(WORKER, turns.start, one_of(self.state.turns, pick, 0), worker, "main", "bubblewrap")

    @rule(pick=picks, worker=workers, outcome=st.sampled_from(["succeeded", "crashed"]))
    def end_turn(self, pick, worker, outcome):
        self.decide(WORKER, turns.end, one_of(self.state.turns, pick, 0), worker, outcome, TurnResult(), 0, "id")

    @precondition(lambda self: self.state.running)
    @rule(pick=picks, how=st.sampled_from(["ask", "autoApprove"]), waits=st.booleans(), callback=st.booleans())
    def file(self, pick, how, waits, callback):
        turn = one_of(self.state.running, pick, None).id
        event = opened(f"R{len(self.log)}", turn, how, expires_at=self.now + 3, waits=waits, has_callback=callback)
        self.decide(AGENT, requests.file, event, ACTION)

    @rule(pick=picks, actor=actors, edited=st.sampled_from([None, ACTION]))
    def approve(self, pick, actor, edited):
        self.decide(actor, requests.approve, self.some_request(pick), edited)

    @rule(pick=picks, actor=actors)
    def reject(self, pick, actor):
        self.decide(actor, requests.reject, self.some_request(pick), "no")

    @rule(pick=picks)
    def withdraw(self, pick):
        self.decide(AGENT, requests.withdraw, self.some_request(pick), one_of(self.state.turns, pick, 0))

    @rule(pick=picks, worker=workers)
    def claim(self, pick, worker):
        self.decide(WORKER, requests.claim, self.some_request(pick), worker)

    @rule(pick=picks, worker=workers)
    def end_action(self, pick, worker):
        self.decide(WORKER, requests.end, self.some_request(pick), worker, "unknown", Result())

    @rule(sweeps=st.booleans())
    def let_time_pass(self, sweeps):
        self.now += 1
        if sweeps:
            self.decide(WORKER, requests.expire_overdue)

    @rule(random=st.randoms(use_true_random=True))
    def any_events_may_be_lost_and_then_nothing_is_left_to_run(self, random):
        survivors = fold(record for record in self.log if random.random() < 0.7)
        decision = Decision(STREAM, survivors, len(self.log), USER, self.now)
        chats.recover(decision, decision.emit(e.LossAccepted(())))
        assert (decision.state.requests, decision.state.running) == ({}, [])

    @invariant()
    def a_request_has_one_answer_and_at_most_one_run_of_what_was_approved(self):
        for filed in self.events(e.RequestOpened):
            life = [event for event in self.events(e.RequestEvent) if event.request == filed.request]
            names = [type(event).__name__.removeprefix("Request") for event in life[1:]]
            names = names[1:] if names[:2] == ["Edited", "Approved"] else names
            ran = ["Approved", "ActionStarted", "ActionEnded"]
            assert names in (ran[: len(names)], ["Rejected"], ["Expired"], ["Cancelled"], ["Approved", "Cancelled"])
            assert len({event.pinned for event in life if hasattr(event, "pinned")}) <= 1

    @invariant()
    def only_the_user_decides_and_in_time(self):
        filed = {event.request: event for event in self.events(e.RequestOpened)}
        for record in self.log:
            if isinstance(record.event, e.RequestApproved | e.RequestRejected | e.RequestEdited):
                request = filed[record.event.request]
                assert record.actor.kind == ("user" if request.rule == "ask" else "system")
                assert record.time < request.expires_at

    @invariant()
    def a_sessions_turns_start_once_in_order_and_never_overlap(self):
        lines, session_of, begun = collections.defaultdict(list), {}, set()
        for event in self.events((e.TurnQueued, e.TurnStarted, e.TurnEnded, e.TurnDropped)):
            if isinstance(event, e.TurnQueued):
                assert event.turn not in session_of
                session_of[event.turn] = event.session
                lines[event.session].append(event.turn)
            elif isinstance(event, e.TurnStarted):
                assert lines[session_of[event.turn]][0] == event.turn
                assert event.turn not in begun
                begun.add(event.turn)
            else:
                assert (event.turn in begun) == isinstance(event, e.TurnEnded)
                lines[session_of[event.turn]].remove(event.turn)

    @invariant()
    def only_the_users_messages_pass_for_the_users(self):
        for event in self.events(e.TurnQueued):
            for seq in event.prompts:
                assert isinstance(self.log[seq - 1].event, e.MessageReceived) == (event.source == "user")

    @invariant()
    def the_state_is_bounded(self):
        state = self.state
        assert sum(turn.source == "user" for turn in state.queued) <= ROOM
        assert len(state.queued) + len(state.requests) <= 2 * ROOM
        assert len(state.links) <= ROOM
        assert all(len(turn.prompts) <= ROOM + 2 for turn in state.turns.values())

    @invariant()
    def replay_and_the_stored_form_give_the_same_state(self):
        stored = msgspec.json.encode(self.state)
        assert (
            msgspec.json.encode(fold(msgspec.json.decode(msgspec.json.encode(self.log), type=list[e.Record]))) == stored
        )
        assert msgspec.json.decode(stored, type=Chat) == self.state


TestPromises = Promises.TestCase
TestPromises.settings = settings(max_examples=60, stateful_step_count=60)
