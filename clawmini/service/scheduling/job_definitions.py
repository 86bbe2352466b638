"""A job as people and agents write it, checked and turned into what the log stores."""

import re
from typing import Any, Literal, NamedTuple

import msgspec

from clawmini.config import timing
from clawmini.config.schema import EnvMap, check_member
from clawmini.config.settings import Settings
from clawmini.core import events as e
from clawmini.core import limits, text
from clawmini.core.content import JobOrders
from clawmini.core.errors import Refused, TooLarge
from clawmini.sandbox.secrets import Secrets
from clawmini.service.scheduling import schedules
from clawmini.service.talk import routers

_NAME = re.compile(r"\w([\w .:@+-]*[\w.:@+-])?")
_DEEPEST_NESTING = 8


class _Given(msgspec.Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    """A misspelt `tz` must not pass, and leave a job to run at the wrong hour."""


class When(_Given):
    cron: str | None = None
    every: str | None = None
    at: str | None = None


class Session(_Given):
    type: Literal["new", "existing"]
    id: str | None = None


class Edits(_Given):
    add: list["Definition"] = []
    remove: list[str] = []


class Definition(_Given):
    id: str
    schedule: When
    message: str = ""
    reply: str | None = None
    agent_id: str | None = None
    session: Session | None = None
    env: EnvMap = {}
    created_at: str | None = None
    next_session_id: str | None = None
    action: Literal["stop", "interrupt", "continue"] | None = None
    jobs: Edits | None = None
    tz: str | None = None
    catch_up: e.CatchUp = "latest"


class Prepared(NamedTuple):
    added: e.JobAdded
    orders: JobOrders


def _schedule(given: Definition, settings: Settings, now: int) -> tuple[e.Schedule, int]:
    zone = timing.user_zone(settings.file) if given.tz is None else timing.zone_named(given.tz)
    chosen: list[Any] = [pair for pair in msgspec.structs.asdict(given.schedule).items() if pair[1] is not None]
    if len(chosen) != 1:
        raise Refused('Give exactly one schedule, such as --at 20m, --every 4h or --cron "30 7 * * MON-FRI".')
    return schedules.read(e.Schedule(chosen[0][0], chosen[0][1], zone.key), now)


def _session(given: Definition) -> str | None:
    existing = (given.session.id or "") if given.session and given.session.type == "existing" else None
    if any(name is not None and not routers.is_session(name) for name in (existing, given.next_session_id)):
        raise Refused(f"A session's id has 1 to {routers.LONGEST_SESSION} printable characters. Give such an id.")
    return (existing or "") if given.session else None


def _orders(given: Definition, secrets: Secrets, created_at: int | None) -> JobOrders:
    try:
        check_member("env", given.env)
    except ValueError as error:
        raise Refused(f"In the job's variables, {error}.") from None
    if secrets.appear_in(" ".join([given.id, *map(str, given.env.values())]).encode()):
        raise Refused("That holds a configured secret, which may not enter the log. Set it in the agent's `env`.")
    edits = given.jobs or Edits()
    return JobOrders(
        message=secrets.redact(given.message) if given.message.strip() else "",
        reply=secrets.redact(given.reply or ""),
        env=given.env,
        session=_session(given),
        next_session=given.next_session_id,
        action=given.action,
        add=tuple(secrets.redact_within(msgspec.to_builtins(edits.add))),
        remove=tuple(edits.remove),
        created_at=created_at,
    )


def check_job_id(name: str) -> None:
    if not _NAME.fullmatch(name) or len(name) > limits.NAME_CHARACTERS:
        raise Refused(
            f"{name[:100]!r} cannot be a job's id. Use up to {limits.NAME_CHARACTERS} letters, digits, "
            "hyphens and underscores, as in morning-brief."
        )


def prepare(
    given: Definition, settings: Settings, secrets: Secrets, now: int, routine: str | None = None, depth: int = 0
) -> Prepared:
    """Refuse all that is wrong with a job, but for a one-off's time that is past. `core.jobs.add` takes the result."""
    check_job_id(given.id)
    if depth > _DEEPEST_NESTING:
        raise TooLarge(f"Jobs that add jobs may be nested {_DEEPEST_NESTING} deep. Flatten them.")
    schedule, due = _schedule(given, settings, now)
    if given.agent_id is not None:
        settings.agent(given.agent_id)
    for nested in given.jobs.add if given.jobs else ():
        prepare(nested, settings, secrets, now, depth=depth + 1)
    created_at = schedules.read_time(given.created_at, timing.zone_named("UTC"), now) if given.created_at else None
    orders = _orders(given, secrets, created_at)
    if len(msgspec.json.encode(orders)) > limits.JOB_BYTES:
        raise TooLarge(f"A job may hold {text.size(limits.JOB_BYTES)}. Put long text in a file, and name the file.")
    return Prepared(e.JobAdded(given.id, schedule, due, given.catch_up, given.agent_id, routine), orders)


def as_written(orders: JobOrders) -> dict[str, Any]:
    """The fields of a definition that these orders came from."""
    existing = {"type": "existing", "id": orders.session}
    optional = {
        "reply": orders.reply,
        "session": None if orders.session is None else existing if orders.session else {"type": "new"},
        "env": orders.env,
        "nextSessionId": orders.next_session,
        "action": orders.action,
        "jobs": (orders.add or orders.remove) and {"add": orders.add, "remove": orders.remove},
    }
    return {"message": orders.message, **{name: value for name, value in optional.items() if value}}
