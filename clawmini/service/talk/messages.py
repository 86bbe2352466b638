"""A message from the user: commands, routers, attachments, and the one append that accepts it."""

import asyncio
import uuid
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec

from clawmini.config import documents
from clawmini.config.reader import Problem
from clawmini.config.settings import Settings, custom_routers
from clawmini.config.source import ChatSettings
from clawmini.core import ask_mode, chats, commands, limits, text, turns
from clawmini.core import events as e
from clawmini.core.content import Message, Text
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused, TooLarge, Unavailable
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service.commands import Call, Handling, ask, handling_of
from clawmini.service.commands.sandbox import IS_OFF
from clawmini.service.commands.stop import stop_everything
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime
from clawmini.service.talk import routers, shell_output
from clawmini.service.talk.attachments import Attachments
from clawmini.service.talk.routers import Routed
from clawmini.store.blobs import digest_of
from clawmini.store.journal import Transaction
from clawmini.store.log import Duplicate

Alongside = Callable[[Transaction, int], Awaitable[None]]

_arrivals: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()


class Incoming(msgspec.Struct, rename="camel"):
    """`files` lie in the workspace's staging folder. `agent` stays the chat's; `session` is for this message.

    `voice` names those of the files that are voice notes. `quote` goes before the message, and is never a command.
    Nor is `shell`, which is a command that the user has run.
    """

    message: str
    wait: bool = False
    idempotency_key: str | None = None
    agent: str | None = None
    session: str | None = None
    files: list[str] = []
    voice: list[str] = []
    quote: str = ""
    shell: shell_output.ShellRun | None = None


@dataclass(frozen=True)
class Accepted:
    """The events `first` to `last` are those that the message was accepted with."""

    first: int
    last: int
    is_duplicate: bool
    warnings: list[str]


def _check_size(message: str, what: str = "The message") -> None:
    if len(message.encode()) > limits.MESSAGE_BYTES:
        raise TooLarge(f"{what} is over the limit of {text.size(limits.MESSAGE_BYTES)}. Send long text as a file.")


async def accept(
    runtime: Runtime, actor: e.Actor, chat_id: str, incoming: Incoming, alongside: Alongside | None = None
) -> Accepted:
    """Store the message and what follows from it. When this returns, that is on disk.

    `alongside` gets the message's number, and may add to other streams in the same append.
    """
    if incoming.shell:
        ran = shell_output.in_words(incoming.shell, known_secrets(runtime, runtime.settings.current()))
        incoming = msgspec.structs.replace(incoming, quote=f"{incoming.quote}\n\n{ran}".lstrip())
    _check_size(incoming.quote + incoming.message)
    if incoming.session is not None and not routers.is_session(incoming.session):
        raise Refused(f"A session's name has 1 to {routers.LONGEST_SESSION} printable characters. Choose another.")
    settings, own = runtime.settings.current(), runtime.settings.chat(chat_id)
    arrival = _Arrival(runtime, actor, chat_id, incoming, settings, own, alongside)
    warnings = arrival.warnings
    try:
        if incoming.idempotency_key:
            await runtime.log.check_unused(chat_stream(chat_id).name, incoming.idempotency_key)
        first, last = await arrival.accept()
    except Duplicate as earlier:
        return Accepted(earlier.first, earlier.last, True, warnings)
    return Accepted(first, last, False, warnings)


class _Arrival:
    def __init__(
        self,
        runtime: Runtime,
        actor: e.Actor,
        chat_id: str,
        incoming: Incoming,
        settings: Settings,
        own: ChatSettings,
        alongside: Alongside | None,
    ) -> None:
        self.problems: list[Problem] = [*settings.problems, *own.problems]
        self.warnings = [problem.message for problem in self.problems]
        self._runtime = runtime
        self._actor = actor
        self._chat_id = chat_id
        self._stream = chat_stream(chat_id)
        self._incoming = incoming
        self._settings = settings
        self._own = own
        self._alongside = alongside
        self._secrets = known_secrets(runtime, settings)
        self._typed = self._secrets.redact(incoming.message)
        self._expanded = 0
        self._parsed = commands.parse(self._typed, self._expansion)
        self._switching: str | None = None
        self._new_session = str(uuid.uuid4()) if self._parsed.new_session else None
        self._routed = Routed(
            self._parsed.text, incoming.agent or own.agent, self._new_session or incoming.session or ""
        )

    def _expansion(self, name: str) -> str | None:
        """Refuse as the text grows: a short message that names a long file many times could fill the memory."""
        found = self._runtime.settings.expansion(name)
        self._expanded += len(found or "")
        if self._expanded > limits.MESSAGE_BYTES:
            raise TooLarge(f"With /{name} expanded, the message is over {text.size(limits.MESSAGE_BYTES)}. Shorten it.")
        return found and self._secrets.redact(found)

    async def accept(self) -> tuple[int, int]:
        command, routed = self._parsed.command, self._routed
        if self._incoming.agent:
            self._settings.agent(self._incoming.agent)
        if command and (prompt := ask_mode.prompt_of(command)) is not None:
            self._switching, routed.message = command.name, prompt
        elif command and command.name != "interrupt":
            if self._incoming.files:
                raise Refused(f"/{command.name} takes no files. Send them in a message of their own.")
            call = Call(command.name, command.argument, self._chat_id, routed.agent, self._session)
            handling = await handling_of(self._runtime, call)
            return await self._store(Message(self._typed, handling.prompt), handling)
        elif command:
            routed.message, routed.action = command.argument, "interrupt"
        if quote := self._secrets.redact(self._incoming.quote):
            self._typed, routed.message = (f"{quote}\n\n{own}".rstrip() for own in (self._typed, routed.message))
        custom = custom_routers(self._settings.file.routers) if self._own.routers is None else self._own.routers
        # Routers and files take time, and a later message must not overtake this one meanwhile.
        async with _arrivals.setdefault(self._stream.name, asyncio.Lock()):
            if custom:
                state = await self._runtime.journal.state(self._stream)
                if routed.action is None:
                    turns.check_room(state)
                routed.session = routed.session or state.session_of(routed.agent)
                self.warnings += await routers.route(self._runtime, self._settings, custom, self._chat_id, routed)
            _check_size(routed.message, "After expansion and routing, the message")
            return await self._store_with_files()

    async def _store_with_files(self) -> tuple[int, int]:
        routed = self._routed
        agent = self._settings.agent(routed.agent)
        if not self._incoming.files:
            return await self._store(self._content(self._typed, routed.message), Handling(self._queue))
        attachments = Attachments(self._runtime, self._secrets, agent, self._actor.door, self._incoming.files)
        try:
            await asyncio.to_thread(attachments.place)
            routed.message = attachments.listed_after(routed.message)
            content = self._content(attachments.listed_after(self._typed), routed.message)
            voice = tuple(at for at, path in enumerate(self._incoming.files) if path in self._incoming.voice)
            span = await self._store(
                msgspec.structs.replace(content, files=tuple(attachments.files), voice=voice), Handling(self._queue)
            )
        except (Refused, Duplicate) as error:
            if not isinstance(error, Unavailable):  # Otherwise the append may have landed, and the turn needs them.
                attachments.take_back()
            raise
        attachments.clear_staging()
        return span

    def _content(self, typed: str, prompt: str) -> Message:
        routed = None if prompt == typed else prompt
        return Message(typed, routed, self._routed.env, is_shell_output=self._incoming.shell is not None)

    def _session(self, chat: Chat) -> str:
        return self._routed.session or chat.session_of(self._routed.agent)

    def _queue(self, chat: Decision[Chat], message: int) -> str:
        if self._switching is None:
            return self._send(chat, message)
        on = self._switching == "ask" and not chat.state.ask_mode
        answer = ask.switch(self._settings.agent(self._routed.agent), chat, message, on=on)
        return f"{answer}\n{self._send(chat, message)}".rstrip() if chat.state.ask_mode == on else answer

    def _send(self, chat: Decision[Chat], message: int) -> str:
        routed, session = self._routed, self._session(chat.state)
        has_text = bool(routed.message.strip())
        answer = ""
        if routed.action == "stop":
            answer = stop_everything(chat, message)
        elif routed.action == "interrupt":
            goes_on = turns.interrupt(chat, message, routed.agent, session, has_text=has_text)
            answer = "Interrupting, and going on with your messages." if goes_on else "There is nothing to go on with."
        elif has_text:
            turns.enqueue(chat, message, routed.agent, session)
        is_unconfined = chat.state.grants_of(routed.agent, session).sandbox_is_off and not chat.state.ask_mode
        if is_unconfined and IS_OFF not in self.warnings:
            self.warnings.append(IS_OFF)
        return answer if routed.reply is None else routed.reply

    async def _store(self, content: Message, handling: Handling) -> tuple[int, int]:
        runtime, routed = self._runtime, self._routed
        problems = "\n".join(f"- {problem.message}" for problem in self.problems)

        async def plan(chat: Decision[Chat], transaction: Transaction) -> tuple[int, int, bool]:
            first, is_new = chat.seq + 1, not chat.state.exists
            chats.create(chat)
            message = chat.emit(e.MessageReceived(routed.agent, self._session(chat.state)), content)
            chats.warn(chat, problems and digest_of(problems.encode()), problems and f"Check the settings:\n{problems}")
            answers = []
            if self._new_session:
                chat.emit(e.SessionStarted(routed.agent, self._new_session), cause=message)
                answers.append("Starting a new session.")
            for answer in filter(None, [*answers, handling.decide(chat, message)]):
                chat.emit(e.NoticePosted(message), Text(answer), cause=message, actor=runtime.actor)
            if self._alongside:
                await self._alongside(transaction, message)
            return first, chat.seq, is_new

        key = self._incoming.idempotency_key
        first, last, is_new = await runtime.journal.transact(self._stream, self._actor, plan, key)
        try:
            path = runtime.workspace.chat_file(self._chat_id)
            if is_new:
                path.parent.mkdir(parents=True, exist_ok=True)
            if routed.agent != self._own.agent:
                documents.edit(path, {("defaultAgent",): routed.agent})
            if handling.afterwards:
                handling.afterwards()
        except (Refused, OSError) as error:  # The message stands, and its sender must not be told otherwise.
            self.warnings.append(f"The message is stored, but its change to the settings was not saved: {error}")
        return first, last
