"""The kinds of request. Each is a module here, named as in core/request_kinds.py, with a subclass of `Kind` as `KIND`.

To file one, give `filing.file` a `RequestOpened` of that kind and its content. To wait, use `agent_requests.wait`.
"""

import asyncio
import importlib
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from clawmini.core.content import Content, File, Output, Result
from clawmini.core.events import ActionOutcome, RequestKind, RequestOpened, Scope
from clawmini.core.state import Request
from clawmini.service.running.claims import Confirm
from clawmini.service.runtime import Runtime

Pinned = TypeVar("Pinned", bound=Content | None)


class Ending(NamedTuple):
    outcome: ActionOutcome
    result: Result
    exit_code: int | None = None

    @classmethod
    def saying(cls, said: str) -> "Ending":
        """The success of an action that is no process."""
        return cls("succeeded", Result(Output(said, len(said.encode()))))


class Kind(Generic[Pinned]):
    """`content` is the type of what the request pins, or None if its event says it all."""

    content: type[Content] | None = None

    def card(self, runtime: Runtime, filed: RequestOpened, pinned: Pinned, *, whole: bool) -> list[str]:
        """The card's lines, from what is pinned alone: see service/approvals/cards.py. This may wait for the disk."""
        raise NotImplementedError

    def words(self, filed: RequestOpened, pinned: Pinned) -> list[str]:
        """What follows the request's name in a listing. An editor opens these, and gives them back as `args`."""
        return []

    def files(self, pinned: Pinned) -> dict[str, File]:
        """What an editor opens after the words."""
        return {}

    def edit(
        self, runtime: Runtime, filed: RequestOpened, pinned: Pinned, args: list[str] | None, files: dict[str, bytes]
    ) -> Pinned | None:
        """For an editable kind: the new content, with a field `changes`, or None if it is the same. This may block."""
        raise NotImplementedError

    async def check(self, runtime: Runtime, pinned: Pinned) -> None:
        """Refuse content that only a look beyond the files shows to be wrong. This follows each edit."""

    def approving(self, runtime: Runtime, filed: RequestOpened, scope: Scope | None) -> Callable[[], None] | None:
        """Refuse an approval that cannot be kept. What this returns is called once the approval is stored."""
        return None

    async def run(
        self, runtime: Runtime, request: Request, pinned: Pinned, stop: asyncio.Future[None], confirm: Confirm
    ) -> Ending:
        """For a kind that runs: called at most once, in the policy worker. Raise `Refused` only if nothing was done.

        Await `confirm` as the last step before the effect. It refuses if the run was closed while this was held up.
        """
        raise NotImplementedError


def kind_of(name: RequestKind) -> Kind[Any]:
    kind: Kind[Any] = importlib.import_module(f"{__name__}.{name}").KIND
    return kind


async def pinned_at(runtime: Runtime, stream: str, filed: RequestOpened, seq: int) -> Any:
    content = kind_of(filed.kind).content
    return await runtime.log.content_at(stream, seq, content) if content else None


async def pinned_by(runtime: Runtime, request: Request) -> Any:
    return await pinned_at(runtime, request.stream, request.filed, request.pinned)
