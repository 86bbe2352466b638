"""The user's own time: their zone, and the hours in which nothing speaks unasked. Instants are in milliseconds."""

import contextlib
import os
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from clawmini.config.schema import WorkspaceFile, quiet_minutes
from clawmini.config.validation import suggestion
from clawmini.core.errors import Refused

_LOCALTIME = Path("/etc/localtime")
_UNNAMED = "localtime"


def _load(name: str) -> ZoneInfo | None:
    with contextlib.suppress(KeyError, ValueError, OSError):
        if name != _UNNAMED:
            return ZoneInfo(name)
        with _LOCALTIME.open("rb") as file:
            return ZoneInfo.from_file(file, key=_UNNAMED)
    return None


def zone_named(name: str) -> ZoneInfo:
    if zone := _load(name):
        return zone
    names = available_timezones()
    by_city = {known.rpartition("/")[2]: known for known in sorted(names)}
    meant = suggestion(name[:100], names, 0.8) or by_city.get(suggestion(name[:100], by_city, 0.8) or "")
    fix = f"Did you mean {meant!r}?" if meant else "Write it like Europe/Berlin, America/New_York or UTC."
    raise Refused(f"{name[:100]!r} is not a time zone. {fix}")


def _machine_zone() -> ZoneInfo:
    """Where /etc/localtime is a copy and no link, its zone has no other name than "localtime"."""
    for place in (os.environ.get("TZ", "").lstrip(":"), os.path.realpath(_LOCALTIME)):
        name = place.rpartition("zoneinfo/")[2].removeprefix("posix/")
        if zone := _load(name):
            return zone
    return _load(_UNNAMED) or ZoneInfo("UTC")


def user_zone(settings: WorkspaceFile) -> ZoneInfo:
    """The setting `timezone`, or else the machine's. Its `key` is its name."""
    return zone_named(settings.timezone) if settings.timezone else _machine_zone()


def local(instant: int, zone: ZoneInfo) -> datetime:
    return datetime.fromtimestamp(instant // 1000, zone)


def instant_of(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def quiet_until(settings: WorkspaceFile, instant: int) -> int | None:
    """When the quiet hours that `instant` lies in end, or None if it lies in none."""
    if not settings.quiet_hours or settings.quiet_hours is True:
        return None
    start, end = quiet_minutes(settings.quiet_hours)
    now = local(instant, user_zone(settings))
    minute = now.hour * 60 + now.minute
    if (minute - start) % 1440 >= (end - start) % 1440:
        return None
    day = now.date() + timedelta(days=minute >= end)
    morning = datetime.combine(day, time(*divmod(end, 60)), now.tzinfo)
    if morning.astimezone(UTC) <= now.astimezone(UTC):  # The clocks have gone back, and that hour comes again.
        morning = morning.replace(fold=1)
    return instant_of(morning)
