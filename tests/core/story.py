"""Given some events, when a rule is applied, then these events follow."""

from clawmini.core import events as e
from clawmini.core.content import Action
from clawmini.core.decision import Decision
from clawmini.core.streams import chat_stream

USER, AGENT, WORKER = e.Actor("user", "cli"), e.Actor("agent", "lite"), e.Actor("system", "worker")
STREAM = chat_stream("c")
ACTION = Action("echo", (), (), "host", "bubblewrap", "main", 60)


class Given:
    """A chat that was made and then saw these events, which are numbered from 2."""

    def __init__(self, *events):
        self.state, self.seq = STREAM.initial, 0
        self.when(lambda chat: [chat.emit(event) for event in (e.ChatCreated(), *events)])

    def when(self, rule, *args, actor=USER, now=0, **options):
        decision = Decision(STREAM, self.state, self.seq, actor, now)
        self.answer = rule(decision, *args, **options)
        self.state, self.seq = decision.state, decision.seq
        self.records = [record for record, _ in decision.emitted]
        return [record.event for record in self.records]


def queued(turn, session="s", source="user", prompts=None, callback=None):
    return e.TurnQueued(turn, "main", session, source, prompts or (turn,), callback)


def started(turn):
    return e.TurnStarted(turn, "w", "main", "bubblewrap")


def opened(request="R", turn=2, rule="ask", agent="main", expires_at=1000, **options):
    return e.RequestOpened(request, "policy", "p", agent, "s", turn, expires_at, rule, "digest", **options)
