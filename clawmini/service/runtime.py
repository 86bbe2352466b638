"""Where the parts of one server process are wired together."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from clawmini.config.integrations import IntegrationEntry
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace, runtime_directory
from clawmini.core.events import Actor
from clawmini.core.integration import Integration
from clawmini.core.network import Destination
from clawmini.sandbox.confinement import Confinement
from clawmini.sandbox.runner import Run, Runner
from clawmini.sandbox.secrets import Secrets
from clawmini.store.blobs import Blobs
from clawmini.store.checkpoints import Checkpoints
from clawmini.store.connection import URL_VARIABLE, Connection
from clawmini.store.heartbeats import Heartbeats
from clawmini.store.history import History
from clawmini.store.identity import Identity, Sealer
from clawmini.store.journal import Journal
from clawmini.store.live import Live
from clawmini.store.log import Log
from clawmini.store.polls import Polls
from clawmini.store.presence import Presence
from clawmini.store.roster import Roster
from clawmini.store.views import Views


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Runtime:
    """`worker` names this process in the log. `clock` gives milliseconds since the epoch."""

    def __init__(
        self,
        workspace: Workspace,
        identity: Identity,
        redis: Connection,
        worker: str,
        clock: Callable[[], int] = wall_clock,
    ) -> None:
        self.workspace = workspace
        self.worker = worker
        self.actor = Actor("system", "worker", worker)
        self.clock = clock
        self.settings = SettingsSource(workspace)

        self.redis = redis
        self.blobs = Blobs(workspace.state / "blobs")
        self.log = Log(redis, Sealer(identity.key), self.blobs)
        self.journal = Journal(self.log, Checkpoints(workspace.state / "checkpoints"), clock)
        self.history = History(self.log)
        self.views = Views(self.journal)
        self.heartbeats = Heartbeats(redis)
        self.live = Live(redis, self.log.sealer)
        self.polls = Polls(redis, self.log.sealer)
        self.roster = Roster(redis)
        self.presence = Presence(workspace)

        self.host_variables = {name: value for name, value in os.environ.items() if name != URL_VARIABLE}
        self.secrets = Secrets([identity.key]).including(os.environ)
        self.runner = Runner(worker)
        address = redis.pool.connection_kwargs
        self.listeners = [Destination(address["host"], address.get("port", 6379))] if "host" in address else []
        sockets = [Path(address["path"])] if "path" in address else []
        self.confinement = Confinement(workspace, self.host_variables, sockets)
        self.scratch = runtime_directory() / worker
        self.runs: dict[str, Run] = {}
        self.integrations: dict[str, tuple[IntegrationEntry, Integration]] = {}
        self.known_directories: set[Path] = set()
        self.start_warnings: list[str] = []
