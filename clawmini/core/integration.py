"""What the gateway needs of an integration, whether that is an MCP server or built in."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from msgspec import Struct

from clawmini.core.errors import Refused
from clawmini.core.events import Source
from clawmini.core.tools import StarterKind, Tool


class Answer(Struct, frozen=True, rename="camel"):
    """A tool's result. `content` holds blocks as MCP has them."""

    content: list[dict[str, Any]]
    is_error: bool = False

    @classmethod
    def saying(cls, text: str, *, is_error: bool = False) -> "Answer":
        return cls([{"type": "text", "text": text}], is_error)

    @property
    def text(self) -> str:
        return "\n".join(block.get("text", f"[{block['type']}]") for block in self.content)


class FileAnswer(Answer, frozen=True, kw_only=True):
    """A result with a file, which the gateway puts into the agent's directory. Its tool must not be read-only."""

    name: str
    data: bytes


class Concern(NamedTuple):
    """What one call needs beyond the lists: a read grant, or the user's yes by the rule that `asks` names."""

    is_sensitive: bool = False
    asks: str = ""


class Interrupted(Refused):
    """The call was sent, and no answer came. It may have had an effect. Any other refusal means that it had none."""


_confirm: ContextVar[Callable[[], Awaitable[None]] | None] = ContextVar("confirm", default=None)


@contextlib.contextmanager
def confirmed_by(confirm: Callable[[], Awaitable[None]]) -> Iterator[None]:
    """For the calls that start in this block. One integration serves many calls at once, so it cannot hold this."""
    token = _confirm.set(confirm)
    try:
        yield
    finally:
        _confirm.reset(token)


async def before_effect() -> None:
    """It refuses if the call is no longer wanted, as when its run was closed while the worker was connecting."""
    if confirm := _confirm.get():
        await confirm()


class Integration:
    kind: StarterKind | None = None
    sensitive: tuple[str, ...] = ()  # Tools that need a read grant, whatever the lists say.

    async def tools(self, *, for_listing: bool = False) -> tuple[Tool, ...]:
        """While they stay the same, give the same tuple. A listing is a good time to look again, but not to wait."""
        raise NotImplementedError

    async def call(self, tool: str, arguments: dict[str, Any]) -> Answer:
        """Do it once, whatever goes wrong. Once connected, await `before_effect` as the last step before a change."""
        raise NotImplementedError

    def concern(self, tool: str, arguments: dict[str, Any], source: Source) -> Concern:
        return Concern()

    def card(self, tool: str, arguments: dict[str, Any]) -> str:
        """The call in words, which its card shows above the arguments."""
        return ""

    async def close(self) -> None:
        pass
