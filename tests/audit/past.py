"""Short ways to give a log a past."""

from clawmini.core import chats, requests, turns
from clawmini.core import events as e
from clawmini.core.content import Action, Message, Output, Result, TurnResult
from clawmini.core.streams import chat_stream
from clawmini.service.approvals import filing
from clawmini.service.auditing.inquiry import timeline

USER = e.Actor("user", "cli")
AGENT = e.Actor("agent", "proxy", "main")
MAIN = chat_stream("main")
NOON = 1_772_366_400_000  # 2026-03-01T12:00:00Z
HOUR = 3_600_000


def quietly(*_):
    pass


class Past:
    def __init__(self, claw):
        self.claw = claw
        self.now = NOON
        self.runtime = None

    async def decide(self, rule, actor=USER, stream=MAIN):
        self.now += 1
        return await self.runtime.journal.decide(stream, actor, rule)

    async def emit(self, *events, content=None, actor=USER, stream=MAIN):
        """The number of the last."""
        return await self.decide(lambda chat: [chat.emit(event, content) for event in events][-1], actor, stream)

    async def begin(self, said="go", session="default", actor=USER, stream=MAIN, files=()):
        def rule(chat):
            chats.create(chat)
            turn = chat.emit(e.MessageReceived("main", session), Message(said, files=files))
            turns.enqueue(chat, turn, "main", session)
            turns.start(chat, turn, "worker", "main", "bubblewrap")
            return turn

        return await self.decide(rule, actor, stream)

    async def end(self, turn, reply="done", stream=MAIN):
        def rule(chat):
            turns.end(chat, turn, "worker", "succeeded", TurnResult(reply=reply), 0)
            return chat.seq

        return await self.decide(rule, self.runtime.actor, stream)

    async def chatter(self, count):
        def rule(chat):
            chats.create(chat)
            for _ in range(count):
                turn = chat.emit(e.MessageReceived("main", "small-talk"), Message("hello"))
                turns.enqueue(chat, turn, "main", "small-talk")
                turns.start(chat, turn, "worker", "main", "bubblewrap")
                turns.end(chat, turn, "worker", "succeeded", TurnResult(reply="hello"), 0)

        await self.decide(rule)

    async def ask(self, turn, request_id, name="greet", rule="ask", destinations=(), **fields):
        """The number of the event that opens it."""
        rules, kind = filing.store_rules(self.runtime, {}), "domain" if destinations else "policy"
        action = None if destinations else Action("echo", (), ("an argument",), "host", "none", None, 10)
        place = "main", "default", turn, self.now + 100 * HOUR
        opened = e.RequestOpened(request_id, kind, name, *place, rule, rules, destinations=destinations, **fields)

        def file(chat):
            requests.file(chat, opened, action)
            return chat.state.request(request_id).opened

        return await self.decide(file, AGENT)

    async def approve(self, request_id, actor=USER):
        await self.decide(lambda chat: requests.approve(chat, request_id), actor)

    async def reject(self, request_id):
        await self.decide(lambda chat: requests.reject(chat, request_id, "no"))

    async def run(self, request_id):
        def rule(chat):
            requests.claim(chat, request_id, "worker")
            requests.end(chat, request_id, "worker", "succeeded", Result(Output("it ran", 6)), 0)
            return chat.state.request(request_id).last

        return await self.decide(rule, self.runtime.actor)

    async def log(self, **query):
        return [event async for event in await timeline.events(self.runtime, timeline.Query(**query))]
