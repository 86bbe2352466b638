"""What an agent has spent of today's budget. That is kept in the stream of its directory, so all chats share it."""

from msgspec import Struct
from msgspec.structs import replace

from clawmini.core import events as e

WARNING_SHARE = 0.8
MEASURES: tuple[e.Measure, ...] = ("turns", "tokens", "cost")


class Account(Struct, frozen=True):
    """One agent's day. `asked` is the newest card that offers to raise its limits."""

    day: str
    spent: e.Amounts = e.Amounts()
    raised: e.Amounts = e.Amounts()
    warned: tuple[str, ...] = ()
    asked: e.BudgetReached | None = None


def account_of(accounts: dict[str, Account], agent: str, day: str) -> Account:
    known = accounts.get(agent)
    return known if known and known.day == day else Account(day)


def evolve_accounts(accounts: dict[str, Account], event: e.BudgetEvent) -> dict[str, Account]:
    account = account_of(accounts, event.agent, event.day)
    match event:
        case e.BudgetCharged():
            old, more = account.spent, event.amounts
            spent = e.Amounts(old.turns + more.turns, old.tokens + more.tokens, round(old.cost + more.cost, 9))
            account = replace(account, spent=spent)
        case e.BudgetWarned():
            account = replace(account, warned=(*account.warned, event.about))
        case e.BudgetReached():
            account = replace(account, asked=event)
        case e.BudgetRaised():
            old, new = account.raised, event.limits
            raised = e.Amounts(max(old.turns, new.turns), max(old.tokens, new.tokens), max(old.cost, new.cost))
            account = replace(account, raised=raised, asked=None)
    return {**{agent: it for agent, it in accounts.items() if it.day == event.day}, event.agent: account}


def in_force(budget: e.Amounts, account: Account) -> e.Amounts:
    """A raise counts only for a limit that the settings still have."""
    raised = account.raised
    return e.Amounts(
        budget.turns and max(budget.turns, raised.turns),
        budget.tokens and max(budget.tokens, raised.tokens),
        budget.cost and max(budget.cost, raised.cost),
    )


def reached(limits: e.Amounts, spent: e.Amounts, share: float = 1) -> list[e.Measure]:
    """The limits of which at least that share is spent."""
    return [
        it for it in MEASURES if getattr(limits, it) and getattr(spent, it) >= round(share * getattr(limits, it), 9)
    ]


def offer(budget: e.Amounts, account: Account) -> e.Amounts:
    """Another day's worth, for each limit that is reached. The last turn may have gone far beyond it."""
    full = reached(in_force(budget, account), account.spent)
    return e.Amounts(**{it: round(getattr(account.spent, it) + getattr(budget, it), 2) for it in full})
