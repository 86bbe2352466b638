"""Long work that a page has started, and asks about until it is over. Only the latest of each name is kept."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from clawmini.api.http import describe
from clawmini.core.errors import NotFound
from clawmini.web import forms, rendering

_GLANCE_SECONDS = 0.2

_latest: dict[str, "Work"] = {}


class Work:
    """`template` shows its `values`, as they come. Its `id` cannot be guessed, so only who started it can look."""

    def __init__(self, label: str, template: str, total: int, run: Callable[["Work"], Awaitable[None]]) -> None:
        self.id = secrets.token_urlsafe(16)
        self.label, self.template = label, template
        self.done, self.total = 0, total
        self.values: dict[str, Any] = {}
        self.problem = ""
        self.task = asyncio.create_task(self._run(run))

    async def _run(self, run: Callable[["Work"], Awaitable[None]]) -> None:
        try:
            await run(self)
        except Exception as error:
            self.problem = describe(error)[1]["error"]

    @property
    def is_running(self) -> bool:
        return not self.task.done()

    def progress(self, done: int) -> None:
        self.done = done


def latest(name: str) -> Work | None:
    return _latest.get(name)


def find(work_id: str) -> Work:
    for work in _latest.values():
        if secrets.compare_digest(work.id.encode(), work_id.encode(errors="replace")):
            return work
    raise NotFound("That was replaced by a later one, or clawmini was restarted. Start it again.")


async def start(name: str, label: str, template: str, run: Callable[[Work], Awaitable[None]], total: int = 0) -> Work:
    while earlier := _latest.pop(name, None):  # Another may be started while one ends.
        earlier.task.cancel()
        await asyncio.wait([earlier.task])
    work = _latest[name] = Work(label, template, total, run)
    return work


async def shown(work: Work) -> web.Response:
    """What is over at once shows its result, and no progress."""
    await asyncio.wait([work.task], timeout=_GLANCE_SECONDS)
    return forms.shown(rendering.render("work.html", work=work))
