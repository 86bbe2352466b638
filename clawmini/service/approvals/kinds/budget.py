"""An offer to raise an agent's budget for the rest of the day."""

import asyncio
import re

from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import text, usage_wording
from clawmini.core.budgets import MEASURES
from clawmini.core.card_layout import field
from clawmini.core.content import BudgetOffer
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused
from clawmini.core.state import Request
from clawmini.core.streams import Directory, directory_stream
from clawmini.service.approvals.kinds import Ending, Kind
from clawmini.service.running import runs
from clawmini.service.running.claims import Confirm
from clawmini.service.runtime import Runtime
from clawmini.service.spending import budgets

_LIMIT = re.compile(
    r"\s*(?:(turns|tokens)PerDay *= *([0-9]{1,15})|(cost)PerDay *= *\$?([0-9]{1,9}(?:\.[0-9]{1,4})?))\s*"
)


def _named(amounts: e.Amounts) -> dict[str, float]:
    return {it: getattr(amounts, it) for it in MEASURES if getattr(amounts, it)}


def _in_words(amounts: e.Amounts) -> str:
    return " and ".join(usage_wording.amount(*pair) for pair in _named(amounts).items())


def _read(word: str, offer: BudgetOffer) -> e.Amounts:
    """The offer's amounts, with the one that `word` sets."""
    if not (found := _LIMIT.fullmatch(word)):
        example = "turnsPerDay=50, tokensPerDay=2000000 or costPerDay=7.50"
        raise Refused(f"{text.quote(word[:60])} is not a limit. Write it like {example}.")
    measure, value = (found[1], int(found[2])) if found[1] else (found[3], float(found[4]))
    if not getattr(offer.limits, measure):
        raise Refused(f"The budget has no {measure}PerDay to raise. Leave it out.")
    if value <= (least := max(getattr(offer.spent, measure), getattr(offer.limits, measure))):
        raise Refused(
            f"That would raise nothing. Give {measure}PerDay more than {usage_wording.amount(measure, least)}."
        )
    return replace(offer.raised, **{measure: value})


class Raising(Kind[BudgetOffer]):
    content = BudgetOffer

    def card(self, runtime: Runtime, filed: e.RequestOpened, pinned: BudgetOffer, *, whole: bool) -> list[str]:
        limits = _named(pinned.limits).items()
        return [
            f"Request {filed.request}: raise today's budget of the agent {filed.agent}",
            *(field("Used", usage_wording.share(it, getattr(pinned.spent, it), most)) for it, most in limits),
            field("Raises to", f"{_in_words(pinned.raised)}, for {pinned.day} only"),
            field("Otherwise", "messages wait until midnight. /stop drops them"),
        ]

    def words(self, filed: e.RequestOpened, pinned: BudgetOffer) -> list[str]:
        return [f"{measure}PerDay={value}" for measure, value in _named(pinned.raised).items()]

    def edit(
        self,
        runtime: Runtime,
        filed: e.RequestOpened,
        pinned: BudgetOffer,
        args: list[str] | None,
        files: dict[str, bytes],
    ) -> BudgetOffer | None:
        if files or not args:
            raise Refused(f"Give each new limit as an argument, such as --arg {self.words(filed, pinned)[0]}.")
        edited = pinned
        for word in args:
            edited = replace(edited, raised=_read(word, edited))
        return None if edited == pinned else replace(edited, changes=(f"it raises to {_in_words(edited.raised)}",))

    async def run(
        self, runtime: Runtime, request: Request, pinned: BudgetOffer, stop: asyncio.Future[None], confirm: Confirm
    ) -> Ending:
        agent = runtime.settings.current().agent(request.filed.agent)
        stream = directory_stream(runtime.workspace.relative(agent.directory))

        def rule(directory: Decision[Directory]) -> None:
            if budgets.day_of(runtime, directory.now) != pinned.day:
                raise Refused("That day is over, and the budget has started afresh.")
            directory.emit(e.BudgetRaised(agent.id, pinned.day, request.id, pinned.raised))

        async def attempt() -> None:
            await confirm()
            await runtime.journal.decide(stream, request.answered_by or runtime.actor, rule)

        await runs.persistently(attempt)
        return Ending.saying(f"The agent {agent.id} may use {_in_words(pinned.raised)} today.")


KIND = Raising()
