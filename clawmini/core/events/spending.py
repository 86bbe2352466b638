"""Usage and budgets. A budget's events are in the stream of its agent's directory."""

from typing import Literal

from clawmini.core.events.base import Event, Stored

Measure = Literal["turns", "tokens", "cost"]
BudgetWarning = Literal["turns", "tokens", "cost", "no_tokens", "no_cost"]


class Usage(Stored, frozen=True):
    """`input_tokens` includes the `cached_tokens`. `cost` is in US dollars, and absent where it is not known."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None


class Amounts(Stored, frozen=True):
    """Of a budget. `cost` is in US dollars. Among limits, 0 stands for none."""

    turns: int = 0
    tokens: int = 0
    cost: float = 0


class Window(Stored, frozen=True):
    """A span of a subscription, such as `five_hour`. `used` is a share from 0 to 1, where that is known."""

    name: str
    used: float | None = None
    resets_at: int | None = None


class UsageRecorded(Event, frozen=True):
    """What one attempt used. `totals` is for a program that counts over its whole session, as it then reported.

    `delegated` is the key of the integration whose run it was.
    """

    turn: int
    agent: str
    session: str
    driver: str
    model: str
    usage: Usage
    totals: Usage | None = None
    delegated: str = ""


class WindowsReported(Event, frozen=True):
    """What a backend said of its subscription."""

    turn: int
    agent: str
    driver: str
    windows: tuple[Window, ...]


class BudgetEvent(Event, frozen=True):
    """`day` is a date in the user's zone, such as 2026-03-10."""

    agent: str
    day: str


class BudgetCharged(BudgetEvent, frozen=True):
    """A turn used these `amounts` of the agent's budget."""

    chat: str
    turn: int
    amounts: Amounts


class BudgetWarned(BudgetEvent, frozen=True):
    """The user was told that a limit is near, or that the backend does not report what it limits."""

    about: BudgetWarning


class BudgetReached(BudgetEvent, frozen=True):
    """The `request` in that chat offers to raise these `limits`."""

    chat: str
    request: str
    limits: Amounts


class BudgetRaised(BudgetEvent, frozen=True):
    """The user approved higher `limits` for the rest of that day."""

    request: str
    limits: Amounts
