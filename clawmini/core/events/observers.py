"""Observers."""

from clawmini.core.events.base import Event


class ObserverMoved(Event, frozen=True):
    """The observer has seen everything up to the cursor that is this event's content.

    Content: its source and its cursor.
    """

    observer: str


class ObserverForgotten(Event, frozen=True):
    """The observer was removed, and its cursor with it."""

    observer: str


class Observed(Event, frozen=True):
    """An observer saw a change.

    Content: a summary, details and facts.
    """

    observer: str
    kind: str


class ObservationsHanded(Event, frozen=True):
    """Those that were new have gone to an agent of this chat, in the same append.

    `withheld` are the numbers of those that it may not read. They stay new.
    """

    chat: str
    withheld: tuple[int, ...] = ()


class ReminderPosted(Event, frozen=True):
    """A reminder was posted.

    `instance` is a digest that stands for one event of a calendar at one time. After `until` it is due no more.

    Content: in the chat, the reminder.
    """

    observer: str
    instance: str
    until: int
