"""Short ways to put events into a store."""

from clawmini.core import chats, requests, turns
from clawmini.core.content import Action, Message
from clawmini.core.events import Actor, MessageReceived, RequestOpened
from clawmini.core.streams import chat_stream
from clawmini.service.auditing import audit

USER = Actor("user", "cli")
MAIN = chat_stream("main")
OTHER = chat_stream("other")
ACTION = Action("true", (), (), "host", "none", None, 10)


async def say(runtime, text="hello", stream=MAIN, key=None):
    def rule(chat):
        chats.create(chat)
        return chat.emit(MessageReceived("main", "default"), Message(text))

    return await runtime.journal.decide(stream, USER, rule, key)


async def ask(runtime, request_id="AAAAAA", stream=MAIN):
    rules = runtime.blobs.put(b"{}")

    def rule(chat):
        chats.create(chat)
        turn = chat.emit(MessageReceived("main", request_id), Message("go"))
        turns.enqueue(chat, turn, "main", request_id)
        turns.start(chat, turn, "worker", "main", "none")
        event = RequestOpened(request_id, "policy", "p", "main", request_id, turn, chat.now + 10**6, "ask", rules)
        requests.file(chat, event, ACTION)

    await runtime.journal.decide(stream, USER, rule)


async def approve(runtime, request_id="AAAAAA", stream=MAIN):
    await runtime.journal.decide(stream, USER, lambda chat: requests.approve(chat, request_id))


async def claim(runtime, request_id="AAAAAA"):
    await runtime.journal.decide(MAIN, runtime.actor, lambda chat: requests.claim(chat, request_id, runtime.worker))
    return await runtime.journal.states.load(MAIN, at_least=0)


async def verify(runtime):
    return await audit.verify(runtime, lambda _: None)


async def accept_loss(runtime):
    return await audit.accept_loss(runtime, USER, None, lambda _: None)
