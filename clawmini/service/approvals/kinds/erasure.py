"""A proposal to erase the content of some of a chat's events."""

import asyncio

from clawmini.core import text
from clawmini.core.card_layout import field
from clawmini.core.content import Erasure
from clawmini.core.events import RequestOpened
from clawmini.core.state import Request
from clawmini.service.approvals import cards
from clawmini.service.approvals.kinds import Ending, Kind
from clawmini.service.auditing import erasing
from clawmini.service.running.claims import Confirm
from clawmini.service.runtime import Runtime


class Erasing(Kind[Erasure]):
    content = Erasure

    def card(self, runtime: Runtime, filed: RequestOpened, pinned: Erasure, *, whole: bool) -> list[str]:
        """It quotes none of the content, which would then be in one more place."""
        lines = [cards.title(filed, f"to erase {text.count(len(pinned.events), 'event')} for good")]
        lines += [field("It says", text.visible(pinned.reason))] if pinned.reason else []
        lines += [field("Erases", f"{event}, {what}") for event, what in pinned.events.items()]
        return [*lines, field("Warning", "This cannot be undone. `clawmini audit explain EVENT` shows each.")]

    def words(self, filed: RequestOpened, pinned: Erasure) -> list[str]:
        return list(pinned.events)

    async def run(
        self, runtime: Runtime, request: Request, pinned: Erasure, stop: asyncio.Future[None], confirm: Confirm
    ) -> Ending:
        assert request.answered_by is not None
        report = await erasing.erase_events(runtime, request.answered_by, list(pinned.events), lambda _: None, confirm)
        repeats = [f"These repeat some of it, and stay: {', '.join(report.repeats)}."] if report.repeats else []
        unreached = ["This does not reach:", *(f"- {place}" for place in report.unreached)]
        said = "\n".join([f"Erased {', '.join(report.events)}.", *report.closed, *repeats, *unreached])
        return Ending.saying(said)


KIND = Erasing()
