"""All that one run is made of: disks, Redis, the platforms, a workspace, and two copies of each role."""

import itertools
import shutil
from pathlib import Path

from clawmini.config.workspace import runtime_directory
from clawmini.core import limits
from tests.adapters.fake_discord import FakeDiscord
from tests.adapters.fake_telegram import FakeTelegram
from tests.chaos import isolation
from tests.chaos.clock import Clock
from tests.chaos.crew import Crew, Member
from tests.chaos.ledger import Ledger
from tests.chaos.machines import Machine
from tests.chaos.relay import Relay
from tests.support.installation import Installation
from tests.support.processes import eventually, kill
from tests.support.redis_server import RedisServer

WORKERS = ("turns", "policies", "projector", "scheduler")
PLAIN_CHATS = ("main", "boxed", "bare")
AIMED_CHATS = ("aim1", "aim2", "aim3")  # Faults make their own work there.
_SANDBOXED = ("main", "boxed", "telegram")
_START_SECONDS = 300
_HERE = Path(__file__).parent
_numbers = itertools.count(1)


class _Redis(RedisServer):
    def _answers(self):
        """It may exit at once, on a full disk."""
        return self.process.poll() is not None or super()._answers()


class _Telegram(FakeTelegram):
    def _pace_rules(self, chat, now):
        """Of its rules on pace, only its own waits count. See role.py."""
        return {rule: is_kept for rule, is_kept in super()._pace_rules(chat, now).items() if "429" in rule}


FAKES = {"discord": FakeDiscord, "telegram": _Telegram}


class World:
    """`lease` is the seconds of silence after which a worker counts as dead. `roles` has the copies of each."""

    def __init__(self, *, lease=limits.SILENCE_SECONDS, without=None, has_machines=False, roles=None):
        roles = roles or dict.fromkeys(("api", *WORKERS, *FAKES), 2)
        self.lease = lease
        self.has_short_lease = lease < limits.SILENCE_SECONDS
        self.home = Path(f"/tmp/chaos-{next(_numbers)}")
        self.output = self.home / "output"
        self.output.mkdir(parents=True)
        # With so long a path, the user API's socket lies in the run-time folder, which other machines do not see.
        root = self.home / ("workspace-" + "shared-" * 10 if has_machines else "workspace")
        places = {"workspace": root, "redis": self.home / "redis", "run-time": runtime_directory()}
        self.disks = {name: isolation.Disk(folder) for name, folder in places.items()}
        self.ledger = Ledger(self.output)
        self.clock = Clock(self.home / "clock")
        self.redis = _Redis(places["redis"], logfile=self.output / "redis.txt").start()
        self.relay = Relay(self.redis.port)
        self.fakes = {name: kind().start() for name, kind in FAKES.items() if name in roles}
        self.claw = Installation(root).init()
        self.claw.env["CLAWMINI_REDIS_URL"] = self.redis.url
        self._furnish()  # First, since a machine sees only the mounts that were there before it.
        self.machines = [Machine(number) for number in (1, 2)] if has_machines else []
        members = [self._member(role, copy + 1) for role, copies in roles.items() for copy in range(copies)]
        order = {"clock": str(self.home / "clock"), "lease": lease, "without": without}
        self.crew = Crew(members, self.redis, root, order)

    def _furnish(self):
        claw, chats = self.claw, (*PLAIN_CHATS, *AIMED_CHATS, *self.fakes)
        for folder in (claw.root, *(claw.add_agent(chat, (_HERE / "agent.sh").read_text()) for chat in chats)):
            (folder / "records").mkdir()
            isolation.bind(self.output, folder / "records")
        claw.configure(environments={f"./{chat}": "bubblewrap" if chat in _SANDBOXED else "none" for chat in chats})
        script = "./.clawmini/policy-scripts/action.sh"
        claw.write(script, (_HERE / "action.sh").read_text(), 0o755)
        claw.add_policy("act", script, expiresAfter="1h")
        claw.add_policy("free", script, autoApprove=True)
        for name, fake in self.fakes.items():
            claw.write(f".clawmini/adapters/{name}/config.json", fake.config(chatId=name))

    def _member(self, role, copy):
        machine = self.machines[copy - 1] if self.machines and role in WORKERS else None
        member = Member(f"{role}-{copy}", role, machine, self.output)
        address = machine.gateway if machine else "127.0.0.1"
        place = f"{address}:{self.relay.open_port(address, member)}"
        url = self.redis.url.replace(f"127.0.0.1:{self.redis.port}", place)
        member.env = {**self.claw.env, "CLAWMINI_REDIS_URL": url}
        return member

    def __enter__(self):
        self.crew.start()
        try:
            eventually(self._is_ready, seconds=_START_SECONDS)
        except AssertionError:
            late = ", ".join(member.name for member in self.crew.members if not member.worker) or "the adapters"
            raise SystemExit(f"After {_START_SECONDS} s, these were not ready: {late}. Is the machine busy?") from None
        return self

    def _is_ready(self):
        for member in self.crew.members:
            if "Error: " in (said := member.log_file.read_text()):
                raise SystemExit(f"{member.name} could not start:\n{said}")
        return self.crew.is_complete and all(fake.is_heard for fake in self.fakes.values())

    def keep(self, folder):
        shutil.copytree(self.output, folder, dirs_exist_ok=True)

    def __exit__(self, *_):
        self.crew.dismiss()
        kill(*(pid for member in self.crew.members for pid in member.tree()))
        self.redis.kill()
        for machine in self.machines:
            machine.close()
