"""The rule for erasing content: whatever still needs that content is closed in the same decision."""

from typing import Any

from clawmini.core import events as e
from clawmini.core import turns
from clawmini.core.decision import Decision
from clawmini.core.state import Chat


def erase(stream: Decision[Any], ranges: tuple[tuple[int, int], ...]) -> list[str]:
    """Return what was closed, for people to read."""
    erased = stream.emit(e.ContentErased(ranges))
    if not isinstance(chat := stream.state, Chat):
        return []

    def is_erased(*numbers: int | None) -> bool:
        return any(seq is not None and first <= seq <= last for seq in numbers for first, last in ranges)

    closed = []
    for turn in chat.turns.values():
        if turn == stream.state.turns.get(turn.id) and turn.stop is None and is_erased(*turn.prompts, turn.callback):
            if subagent := chat.subagents.by_id.get(turn.subagent.id if turn.subagent else ""):
                turns.stop_subagent(stream, subagent, erased, tells_parent=True)
            else:
                stream.emit((e.StopRequested if turn.worker else e.TurnDropped)(turn.id, "stopped"), cause=erased)
            closed.append(f"Turn {turn.id} was stopped.")
    for request in stream.state.requests.values():
        if request.status != "running" and is_erased(request.opened, request.pinned):
            stream.emit(e.RequestCancelled(request.id, "erased"), cause=erased)
            closed.append(f"Request {request.id} was cancelled.")
    for name, job in chat.timetable.jobs.items():
        if is_erased(job.added):
            stream.emit(e.JobRemoved(name), cause=erased)
            closed.append(f"The job {name} was deleted.")
    return closed
