"""What the observers have seen, and which of it no routine has handed to an agent yet."""

from msgspec import Struct
from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.bounded import without


class Observations(Struct, frozen=True):
    """`cursors`, `waiting` and `withheld` are events' numbers. `passed_over` counts those too old for the next batch.

    Those that are `withheld` wait apart, for a read grant, so that they take no room in a batch until then.
    """

    cursors: dict[str, int] = {}
    waiting: tuple[int, ...] = ()
    passed_over: int = 0
    handed: int = 0
    reminded: dict[str, int] = {}
    withheld: tuple[int, ...] = ()

    def is_new(self, seq: int) -> bool:
        return seq > self.handed or seq in self.withheld


def evolve_observations(state: Observations, record: e.Record) -> Observations:
    match event := record.event:
        case e.ObserverMoved():
            return replace(state, cursors={**state.cursors, event.observer: record.seq})
        case e.ObserverForgotten():
            return replace(state, cursors=without(state.cursors, event.observer))
        case e.Observed():
            waiting = (*state.waiting, record.seq)[-limits.OBSERVATIONS_IN_A_BATCH :]
            return replace(state, waiting=waiting, passed_over=state.passed_over + (len(waiting) == len(state.waiting)))
        case e.ObservationsHanded():
            return replace(state, waiting=(), passed_over=0, handed=record.seq, withheld=event.withheld)
        case e.ReminderPosted():
            still_due = {instance: until for instance, until in state.reminded.items() if until > record.time}
            return replace(state, reminded={**still_due, event.instance: event.until})
        case e.WorkspaceRestored():  # What was waiting, and what has happened since, may have been told already.
            return Observations(handed=state.handed, reminded=state.reminded)
    return state
