"""What the fake platforms share: a server on loopback in a thread of its own, and what a test may do with one."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from aiohttp import web

from tests.support.redis_server import free_port

Kind = Literal["send", "edit", "typing", "download"]
Failure = Literal["limit", "error", "silence", "drop", "decline"]


@dataclass
class Message:
    """One of the bot's, as it is now.

    `text` is all that the user reads in it, without the markup that the platform hides. `raw` is what was sent.
    `buttons` has the data of each button, under "always", "reason", or else its label in lower case.
    """

    id: str
    channel: str
    text: str
    raw: str
    files: dict[str, bytes] = field(default_factory=dict)
    buttons: dict[str, str] = field(default_factory=dict)
    quiet: bool = False
    edits: int = 0


class Call(NamedTuple):
    """`at` is by `time.monotonic`."""

    kind: Kind
    channel: str
    at: float
    failure: Failure | None


@dataclass
class Fault:
    """What `failure` means:

    - "limit": 429, with a wait of `seconds`.
    - "error": 503, and the call has no effect.
    - "silence": the call has its effect, and no answer ever comes.
    - "drop": the call has its effect, and the connection is cut with no answer.
    - "decline": 403, as when the bot may not write there.
    """

    kind: Kind
    failure: Failure
    channel: str | None
    after: int
    seconds: float


class Fake(ABC):
    """A subclass sets the attributes below. What tests call must be safe from their thread: see `inside`."""

    name: str
    token: str
    user: str
    stranger: str
    direct: str  # The channel of the user's direct messages.
    characters: int  # The most in one message.
    typing_seconds: float  # How long the indicator shows.

    def __init__(self) -> None:
        self.violations: list[str] = []  # Each broken rule of the platform's. Every test ends with none.
        self.posted: list[Message] = []
        self.calls: list[Call] = []
        self.answers: list[str] = []  # What was shown only to the one who pressed a button or gave a command.
        self.presses = 0  # Those that have gone out to the bot.
        self.logins = 0  # Requests with a wrong token count too.
        self.port = free_port()
        self._faults: list[Fault] = []
        self._held_until: dict[int, float] = {}
        self._runner: web.AppRunner | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    # What differs by platform

    @abstractmethod
    def routes(self) -> list[web.RouteDef]: ...

    @property
    @abstractmethod
    def api_base(self) -> str: ...

    @property
    @abstractmethod
    def is_heard(self) -> bool:
        """Whether a bot is connected or polling just now."""

    @abstractmethod
    def new_channel(self) -> str:
        """A channel of a server, or a topic of a forum, by the id that the kit gets for it."""

    @abstractmethod
    def say(
        self,
        text: str,
        channel: str | None = None,
        *,
        author: str | None = None,
        file: tuple[str, bytes] | None = None,
        voice: bytes | None = None,
        reply_to: str | None = None,
        forwarded: str | None = None,
        mention: bool = False,
    ) -> str:
        """The user writes, by default in `direct`. Return the message's id, also if no bot is there to hear it.

        `reply_to` is the id of anybody's message. `forwarded` is the stranger's text, and then `text` is empty.
        """

    @abstractmethod
    def repeat(self, message: str, channel: str | None = None) -> None:
        """Deliver what `say` said once more."""

    @abstractmethod
    def press(self, message: Message, choice: str, *, author: str | None = None, reason: str = "") -> None:
        """Press a button, and go through whatever else it takes to reject with this reason, or with none."""

    @abstractmethod
    def disconnect(self) -> None:
        """Cut the socket or the poll that is open."""

    # For tests

    def start(self) -> "Fake":
        self._thread.start()
        self.come_back()
        return self

    def stop(self) -> None:
        self.go_down()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def go_down(self) -> None:
        """Cut every connection, and refuse new ones."""
        if self._runner:
            self.inside(self._close(self._runner))
            self._runner = None

    def come_back(self) -> None:
        if not self._runner:
            self.inside(self._open())

    def config(self, **keys: Any) -> dict[str, Any]:
        """What goes into `.clawmini/adapters/NAME/config.json`."""
        return {"botToken": self.token, "authorizedUserId": self.user, "apiBase": self.api_base, **keys}

    def inject(
        self, kind: Kind, failure: Failure, channel: str | None = None, *, after: int = 0, seconds: float = 1
    ) -> None:
        """Fail one call of this kind, once `after` of them have passed."""
        self._faults.append(Fault(kind, failure, channel, after, seconds))

    def end_waits(self) -> None:
        """As if the time that each 429 asked for had passed."""
        self._held_until.clear()

    def messages(self, channel: str | None = None, holding: str = "") -> list[Message]:
        return [one for one in list(self.posted) if one.channel == (channel or self.direct) and holding in one.text]

    def times(self, kind: Kind, channel: str | None = None) -> list[float]:
        return [call.at for call in list(self.calls) if (call.kind, call.channel) == (kind, channel or self.direct)]

    # For subclasses

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def inside(self, work: Any) -> Any:
        """Run a coroutine in the server's thread, and wait for it."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    def called(self, kind: Kind, channel: str) -> Fault | None:
        """Record a call, and return the fault that it meets."""
        met = None
        for fault in [one for one in self._faults if one.kind == kind and one.channel in (None, channel)]:
            if fault.after:
                fault.after -= 1
            elif met is None:
                met = fault
                self._faults.remove(fault)
        self.calls.append(Call(kind, channel, time.monotonic(), met.failure if met else None))
        return met

    async def withhold(self, request: web.Request, fault: Fault | None) -> None:
        """Call this once a call has had its effect. For "silence" and "drop" it does not return."""
        if fault and fault.failure == "drop" and request.transport:
            request.transport.abort()
        if fault and fault.failure in ("silence", "drop"):
            await asyncio.Event().wait()

    def check(self, rules: Mapping[str, object]) -> bool:
        """Record each rule whose value is false, and return whether all were kept."""
        self.violations += [rule for rule, is_kept in rules.items() if not is_kept]
        return all(rules.values())

    async def _open(self) -> None:
        application = web.Application(client_max_size=64 << 20)
        application.add_routes(self.routes())
        self._runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()

    async def _close(self, runner: web.AppRunner) -> None:
        for connection in runner.server.connections if runner.server else ():
            if connection.transport:
                connection.transport.abort()
        await runner.cleanup()
