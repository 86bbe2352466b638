"""A chat with a thousand jobs: what they cost while they wait, how soon one starts, and what they do to a turn."""

import functools
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from bench.measurements import Row
from bench.rig import ECHO, Connection, medians, processor_seconds, running

_JOBS = 1000
_IDLE_SECONDS = 30
_STARTS = 10
_ROUTE = "/api/chats/echo/cron"


def _delay(connection: Connection) -> float:
    """Seconds from a job's slot until its agent runs."""
    job = connection.call("POST", _ROUTE, {"id": "due", "schedule": {"at": "1s"}, "message": "go", "agentId": "clock"})
    slot = job["schedule"]["at"]
    while True:
        time.sleep(0.25)
        (line,) = connection.call("GET", "/api/chats/echo?limit=1")
        if line["role"] == "agent" and line["timestamp"] >= slot:
            return float(line["content"]) - datetime.fromisoformat(slot).timestamp()


def many_jobs() -> Iterator[Row]:
    agents = {"echo": ECHO, "clock": "date +%s.%N"}
    with running("none", agents) as rig, running("none", agents) as without:
        connection, hour = rig.connect(), (datetime.now(UTC) + timedelta(hours=12)).hour
        for number in range(_JOBS):
            schedule = {"cron": f"{number % 60} {hour} * * *"}
            connection.call("POST", _ROUTE, {"id": f"job-{number}", "schedule": schedule, "message": "go", "tz": "UTC"})
        turns = [functools.partial(one.echo, "echo") for one in (connection, without.connect())]
        with_jobs, plain = medians(*turns, rounds=10, block=30, pause=0.15)
        slowest = max(_delay(connection) for _ in range(_STARTS))
        time.sleep(2)
        pids = rig.pids()
        before = processor_seconds(pids)
        time.sleep(_IDLE_SECONDS)
        share = (processor_seconds(pids) - before) / _IDLE_SECONDS * 100
    yield Row(f"Idle processor with {_JOBS:,} jobs", f"{share:.2f}% of a core", "", share, 0.5, "%")
    yield Row("From a slot to its agent, at worst", f"{slowest * 1000:.0f} ms", f"of {_STARTS}", slowest, 1, "s")
    yield Row("A turn beside them", f"{with_jobs:.2f} ms", f"no jobs {plain:.2f} ms", with_jobs / plain, 1.2)
