"""Holding an agent to its budget. Each charge is in the same append as the start or the usage that it is for."""

import asyncio
import contextlib
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta

from clawmini.config import timing
from clawmini.config.agents import Agent
from clawmini.core import budgets, turns, usage_wording
from clawmini.core import events as e
from clawmini.core.budgets import Account
from clawmini.core.content import BudgetOffer, Text
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged
from clawmini.core.state import Chat, Request, Turn
from clawmini.core.streams import Directory, chat_of, chat_stream, directory_stream
from clawmini.service.approvals import filing
from clawmini.service.runtime import Runtime
from clawmini.store.journal import Transaction

_NOT_COUNTED = {
    "no_tokens": "The agent {} runs a command, which reports neither tokens nor cost. Only turnsPerDay can limit it.",
    "no_cost": "A run of {} reported no cost, so costPerDay does not count it. Limit it with tokensPerDay too.",
}


def budget_of(agent: Agent) -> e.Amounts:
    budget = agent.file.budget
    if budget is None:
        return e.Amounts()
    return e.Amounts(budget.turns_per_day or 0, budget.tokens_per_day or 0, budget.cost_per_day or 0)


def day_of(runtime: Runtime, instant: int) -> str:
    return timing.local(instant, timing.user_zone(runtime.settings.last().file)).date().isoformat()


def _end_of(runtime: Runtime, day: str) -> int:
    zone = timing.user_zone(runtime.settings.last().file)
    return timing.instant_of(datetime.combine(date.fromisoformat(day) + timedelta(days=1), time(), zone))


async def account_now(runtime: Runtime, agent: Agent) -> Account:
    directory = await runtime.journal.state(directory_stream(runtime.workspace.relative(agent.directory)))
    return budgets.account_of(directory.accounts, agent.id, day_of(runtime, runtime.clock()))


def _shares(measures: Sequence[e.Measure], spent: e.Amounts, limits: e.Amounts) -> str:
    return " and ".join(usage_wording.share(it, getattr(spent, it), getattr(limits, it)) for it in measures)


class _Books:
    """One agent's account for today, within one decision about one of its turns."""

    def __init__(
        self, runtime: Runtime, chat: Decision[Chat], directory: Decision[Directory], agent: Agent, turn: Turn
    ) -> None:
        self._runtime, self._chat, self._directory, self._turn = runtime, chat, directory, turn
        self._agent, self._day = agent.id, day_of(runtime, chat.now)
        self.budget = budget_of(agent)
        self.limits = budgets.in_force(self.budget, self.account)

    @property
    def account(self) -> Account:
        return budgets.account_of(self._directory.state.accounts, self._agent, self._day)

    @property
    def _is_heard(self) -> bool:
        """Nothing is shown of the last turn of a session that timed out."""
        return self._turn.routine != e.CLOSING

    def _say(self, turn: Turn, notice: str) -> None:
        """It is for the user, even where the turn is a subagent's."""
        posted = e.NoticePosted(turn.subagent.turn if turn.subagent else turn.id)
        self._chat.emit(posted, Text(notice), cause=turn.id, actor=self._runtime.actor)

    def _enter(self, event: e.BudgetCharged | e.BudgetWarned | e.BudgetReached) -> None:
        self._directory.emit(event, actor=self._runtime.actor)

    def _is_news(self, about: e.BudgetWarning) -> bool:
        if about in self.account.warned or not self._is_heard:
            return False
        self._enter(e.BudgetWarned(self._agent, self._day, about))
        return True

    def charge(self, amounts: e.Amounts) -> None:
        chat_id = chat_of(self._chat.stream.name)
        self._enter(e.BudgetCharged(self._agent, self._day, chat_id, self._turn.id, amounts))
        spent = self.account.spent
        if near := [it for it in budgets.reached(self.limits, spent, budgets.WARNING_SHARE) if self._is_news(it)]:
            used = _shares(near, spent, self.limits)
            self._say(self._turn, f"The agent {self._agent} has used {used} today. At the limit, messages wait.")

    def cannot_count(self, about: e.BudgetWarning) -> None:
        if self._is_news(about):
            self._say(self._turn, _NOT_COUNTED[about].format(self._agent))

    async def _standing_card(self) -> Request | None:
        """The card that is open, or that the user has rejected for these limits."""
        if (asked := self.account.asked) is None:
            return None
        chat = self._chat.state
        if asked.chat != chat_of(self._chat.stream.name):
            try:
                chat = await self._runtime.journal.state(chat_stream(asked.chat))
            except Damaged:  # Nobody can answer a card there.
                return None
        card = chat.request(asked.request)
        return card if card and (card.is_open or (card.status == "rejected" and asked.limits == self.limits)) else None

    async def _file_card(self) -> Request:
        chat, turn, request_id = self._chat, self._turn, filing.new_id()
        rules = await asyncio.to_thread(filing.store_rules, self._runtime, {"budget": self.budget})
        midnight = _end_of(self._runtime, self._day)
        offer = BudgetOffer(self._day, self.account.spent, self.limits, budgets.offer(self.budget, self.account))
        opened = e.RequestOpened(
            request_id, "budget", "budget", self._agent, turn.session, turn.id, midnight, "ask", rules
        )
        chat.emit(opened, offer, cause=turn.id)
        self._enter(e.BudgetReached(self._agent, self._day, chat_of(chat.stream.name), request_id, self.limits))
        return chat.state.requests[request_id]

    async def hold(self, full: list[e.Measure]) -> None:
        """This is decided again every few seconds while the turn waits, and then mostly adds nothing."""
        chat, turn = self._chat, self._turn
        card = (await self._standing_card() or await self._file_card()) if self._is_heard else None
        for waiting in chat.state.queued:
            if not waiting.is_held and (waiting.agent, waiting.session) == (turn.agent, turn.session):
                if card and (waiting.source == "user" or not self._has_told_of_waiting):
                    self._say(waiting, self._why_it_waits(full, card))
                chat.emit(e.TurnHeld(waiting.id), cause=waiting.id)

    @property
    def _has_told_of_waiting(self) -> bool:
        return any(it.is_held and it.agent == self._agent and it.routine != e.CLOSING for it in self._chat.state.queued)

    def _why_it_waits(self, full: list[e.Measure], card: Request) -> str:
        used = _shares(full, self.account.spent, self.limits)
        where = "" if card.stream == self._chat.stream.name else f" in the chat {chat_of(card.stream)}"
        sooner = f"approve request {card.id}{where}" if card.is_open else "raise `budget` in its settings"
        return f"The agent {self._agent} has used {used} today. Messages wait until midnight, or until you {sooner}."


async def admit(
    runtime: Runtime, chat: Decision[Chat], directory: Decision[Directory], agent: Agent, turn_id: int
) -> bool:
    """Charge a turn that is about to start, or hold it back. Return whether it may start."""
    turn = next((it for it in turns.startable(chat.state) if it.id == turn_id), None)
    if turn is None:
        return False
    books = _Books(runtime, chat, directory, agent, turn)
    if full := budgets.reached(books.limits, books.account.spent):
        await books.hold(full)
        return False
    books.charge(e.Amounts(turns=1))
    if (books.budget.tokens or books.budget.cost) and (agent.file.commands.new or not agent.file.driver):
        books.cannot_count("no_tokens")
    return True


async def charge(
    runtime: Runtime, chat: Decision[Chat], transaction: Transaction, agent: Agent, turn: Turn, used: list[e.Usage]
) -> None:
    with contextlib.suppress(Damaged):  # Then no further turn starts there.
        books = _Books(runtime, chat, await transaction.open(directory_stream(str(turn.directory))), agent, turn)
        for usage in used:
            books.charge(e.Amounts(0, usage.input_tokens + usage.output_tokens, usage.cost or 0))
            if books.budget.cost and usage.cost is None:
                books.cannot_count("no_cost")


async def objection_to_a_run(runtime: Runtime, agent: Agent) -> str:
    """A further attempt or a delegated run belongs to its turn, so only tokens and cost can stand in its way."""
    account = await account_now(runtime, agent)
    limits = budgets.in_force(budget_of(runtime.settings.last().agents.get(agent.id, agent)), account)
    if full := [it for it in budgets.reached(limits, account.spent) if it != "turns"]:
        return f"the agent has used {_shares(full, account.spent, limits)} today"
    return ""
