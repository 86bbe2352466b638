"""Deciding: rules look at a stream's state and emit events, and each event is folded in before the next rule looks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from clawmini.core.content import Content
from clawmini.core.events import Actor, Event, Record, event_id

State = TypeVar("State")


@dataclass(frozen=True, slots=True)
class Stream(Generic[State]):
    """A stream's name, with the state that it starts in and the fold that moves it on."""

    name: str
    initial: State
    evolve: Callable[[State, Record], State]


class Decision(Generic[State]):
    def __init__(self, stream: Stream[State], state: State, seq: int, actor: Actor, now: int) -> None:
        self.stream = stream
        self.state = state
        self.seq = seq
        self.actor = actor
        self.now = now
        self.emitted: list[tuple[Record, Content | None]] = []

    def emit(
        self, event: Event, content: Content | None = None, *, cause: int | None = None, actor: Actor | None = None
    ) -> int:
        """Add an event and return its sequence number. `cause` is that of an earlier event in this stream."""
        self.seq += 1
        cause_id = event_id(self.stream.name, cause) if cause else None
        record = Record(self.stream.name, self.seq, self.now, actor or self.actor, event, cause_id)
        self.state = self.stream.evolve(self.state, record)
        self.emitted.append((record, content))
        return self.seq
