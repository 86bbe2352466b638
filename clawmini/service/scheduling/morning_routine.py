"""What the morning routine gathers. It runs within an append, so it reads the log and reaches no server."""

from collections.abc import Container
from datetime import datetime, time, timedelta

from clawmini.config.timing import instant_of, local, user_zone
from clawmini.core import guard, limits
from clawmini.core.decision import Decision
from clawmini.core.state import Chat
from clawmini.core.streams import OBSERVATIONS
from clawmini.service.observing import observers
from clawmini.service.runtime import Runtime
from clawmini.service.scheduling import routines
from clawmini.service.times import timestamp
from clawmini.store.journal import Transaction

_EVENING = time(18)


async def _events(runtime: Runtime, now: datetime, held: Container[str]) -> list[str]:
    """A calendar that cannot be shown says so, or the day would pass for a free one."""
    from clawmini.integrations.calendar.integration import in_order
    from clawmini.integrations.calendar.model import Span
    from clawmini.service.tools import calendars

    known, lines = calendars.configured(runtime), []
    today, polls = (
        Span(now.date(), now.date(), user_zone(runtime.settings.last().file)),
        await runtime.polls.last(list(known)),
    )
    for key, account in known.items():
        if guard.read_key(key) not in held:
            lines.append(
                f"The calendar {key} is left out: you have no read grant. Calling its list_events asks for one."
            )
            continue
        seen, poll = await calendars.last_seen(runtime, key, account), polls.get(key)
        if not seen or account.paused or (poll and poll.problem):
            cause = "It is paused." if account.paused else poll.problem if poll else "It has not been read yet."
            lines.append(routines.inert({"calendar": key, "mayBeOutOfDate": cause}))
        events = in_order(seen.events if seen else [], today)
        shown = events[: limits.CALENDAR_TOOL_EVENTS // len(known)]
        lines += [routines.inert({"calendar": key, "when": it.when, "event": it.what}) for it in shown]
        lines += [f"{key} has {len(events) - len(shown):,} more. Its list_events has them."] * (events != shown)
    return lines


def _requests(chat: Chat) -> list[str]:
    filed = (request.filed for request in chat.pending)
    return [
        routines.inert({"id": it.request, "kind": it.kind, "name": it.name, "expires": timestamp(it.expires_at)})
        for it in filed
    ]


async def gather(runtime: Runtime, chat: Decision[Chat], transaction: Transaction) -> str:
    stream, held = await transaction.open(OBSERVATIONS), routines.grants_in(runtime, chat)
    orders, zone = routines.prompt(runtime, routines.MORNING), user_zone(runtime.settings.current().file)
    now = local(chat.now, zone)
    evening = timestamp(instant_of(datetime.combine(now.date() - timedelta(days=1), _EVENING, zone)))
    latest = await observers.observations(runtime, limits.OBSERVATIONS_IN_A_BATCH, only_new=False, grants=held)
    overnight = [seen for seen in latest if seen.is_new or seen.time >= evening]
    lines = [routines.line(seen, limits.JOB_BYTES // len(overnight)) for seen in overnight]
    if len(overnight) == limits.OBSERVATIONS_IN_A_BATCH:
        lines.insert(0, "Older ones may be left out. clawmini-lite observations list has them.")
    has_calendar = any(it.kind == "calendar" for it in runtime.settings.current().accounts.values())
    events = await _events(runtime, now, held) if has_calendar else ["The user has added no calendar."]
    data = routines.as_data(events=events, requests=_requests(chat.state), observations=lines)
    await routines.hand_over(runtime, chat, stream)  # So that the hourly check does not tell them again.
    return f"{orders}\n\n# It is {now:%A, %Y-%m-%d, %H:%M} in {zone.key}.\n{data}"
