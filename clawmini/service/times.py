"""An instant, which is in milliseconds since the epoch, as text for programs and for the user."""

from datetime import UTC, datetime

from clawmini.service.runtime import Runtime


def timestamp(milliseconds: int) -> str:
    seconds, fraction = divmod(milliseconds, 1000)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{fraction:03}Z"


def users_time(runtime: Runtime, instant: int, form: str = "%Y-%m-%d %H:%M") -> str:
    from clawmini.config import timing

    return timing.local(instant, timing.user_zone(runtime.settings.last().file)).strftime(f"{form} %Z")


def is_quiet(runtime: Runtime) -> bool:
    """Whether these are the user's quiet hours."""
    from clawmini.config import timing

    return timing.quiet_until(runtime.settings.last().file, runtime.clock()) is not None
