"""Each fault is a method. One that aims at a moment returns False if that moment did not come, and is not counted."""

import contextlib
import http.client
import threading
import time

from tests.chaos.relay import Trap
from tests.chaos.stored import Stored
from tests.chaos.world import AIMED_CHATS

_AIM_SECONDS = 20  # Long enough for a busy machine. On a quiet one, the moment comes at once.
_OF_A_TURN = ("MessageReceived", "TurnStarted", "TurnEnded")
_OF_A_REQUEST = ("RequestOpened", "RequestApproved", "ActionStarted", "ActionEnded")
_OF_A_PLATFORM = ("MessageHeard", "DeliveryStarted", "DeliveryEnded")
_STEPS = (1, 7, 25, 90, 600, 4000, 90_000, -3, -30, -300)

FREEZES = ("freeze_a_turn", "freeze_an_action", "freeze_an_adapter")
# These go on during a freeze. The others would keep the reaper from counting a whole lease.
GENTLE = (
    "kill_a_role",
    "kill_a_tree",
    "kill_with_keepers",
    "kill_in_a_turn",
    "kill_in_an_action",
    "kill_before_the_reply",
    "cut_before_the_reply",
    "cut_before_the_write",
    "lose_an_acknowledgement",
    "trouble_a_platform",
    "pause_a_role",
    "terminate_a_role",
    "step_the_clock",
)
HARSH = (
    "kill_everything",
    "kill_both_copies",
    "overtake_a_claim",
    "restart_redis",
    "kill_redis_before_the_reply",
    "kill_while_archiving",
    "fill_the_workspace",
    "fill_the_disk_of_redis",
    "fill_the_run_time_folder",
)


def within(seconds, probe):
    deadline = time.monotonic() + seconds
    while not (found := probe()) and time.monotonic() < deadline:
        time.sleep(0.03)
    return found


class Faults:
    """`dice` is new for each fault, so that what one draws does not depend on how those before it went."""

    def __init__(self, world, clients):
        self.dice = None
        self.failures = []
        self._world, self._clients = world, clients
        self._crew, self._ledger = world.crew, world.ledger
        self._freezes = []

    # Killing

    def kill_a_role(self):
        return self._kill(self._any_member())

    def kill_a_tree(self):
        return self._kill(self._any_member("turns", "policies"), choose=list)

    def kill_with_keepers(self):
        """Kill a worker's keepers, or it and them, and leave what they have started."""
        member, first = self._any_member("turns", "policies"), self.dice.randint(0, 1)
        return self._kill(member, choose=lambda pids: pids[first:1] + list(filter(_is_keeper, pids)))

    def kill_in_a_turn(self):
        with self._running("turn") as (_, member):
            return self._kill(member)

    def kill_in_an_action(self):
        with self._running("action") as (_, member):
            return self._kill(member)

    def kill_both_copies(self):
        role = self.dice.choice(self._crew.members).role
        return self._kill(*(member for member in self._crew.members if member.role == role))

    def kill_everything(self):
        return self._kill(*self._crew.members, choose=list, with_redis=True)

    def restart_redis(self):
        return self._kill(with_redis=True)

    def kill_while_archiving(self):
        def archive():
            with contextlib.suppress(OSError, http.client.HTTPException):
                self._world.claw._call("POST", "/api/audit/archive?all=1")

        threading.Thread(target=archive, daemon=True).start()
        time.sleep(self.dice.uniform(0, 0.15))
        servers = [member for member in self._crew.members if member.role == "api"]
        return self._kill(*servers) if self.dice.random() < 0.5 else self._kill(with_redis=True)

    def terminate_a_role(self):
        if member := self._any_member():
            self._note("terminate", member.name)
            self._crew.terminate(member)
        return bool(member)

    # Between a write and its reply

    def cut_before_the_reply(self):
        with self._held_append(once_stored=True) as trap:
            trap.cut()
            return bool(trap.owner)

    def cut_before_the_write(self):
        with self._held_append(once_stored=False) as trap:
            trap.cut()
            return bool(trap.owner)

    def kill_before_the_reply(self):
        with self._held_append(once_stored=True) as trap:
            return self._kill(trap.owner)

    def kill_redis_before_the_reply(self):
        with self._held_append(once_stored=True) as trap:
            has_hit = trap.owner and self._kill(with_redis=True)
            trap.cut()
            return has_hit

    def overtake_a_claim(self):
        """Hold one worker's claim on its way, until the other has made the same claim and begun."""
        with Trap(self._world.relay, "ActionStarted", once_stored=False) as trap:
            token = self._cause("ask", "hold")
            if has_hit := trap.sprung.wait(_AIM_SECONDS) and not trap.owner.is_frozen:
                self._crew.freeze(trap.owner)
                has_hit = within(_AIM_SECONDS, lambda: self._ledger.find("action-began", token))
                self._crew.thaw(trap.owner)
        within(0.5, lambda: len(self._ledger.find("action-began", token)) > 1)
        self._ledger.let_go(token)
        return has_hit

    def lose_an_acknowledgement(self):
        clients, chat = self._clients, self._free_chat()
        token, body = clients.write(chat, "say")
        first = clients.in_turn(chat, clients.hang_up_on, f"/api/chats/{chat}/messages", body)
        second = clients.in_turn(chat, clients.post, chat, token, body)
        return within(_AIM_SECONDS, second.done) and first.result()

    def trouble_a_platform(self):
        fake = self.dice.choice(list(self._world.fakes.values()))
        trouble = self.dice.choice(("drop", "drop", "error", "limit", "disconnect"))
        self._note(trouble, fake.name)
        fake.disconnect() if trouble == "disconnect" else fake.inject("send", trouble)
        return True

    # Freezing

    def pause_a_role(self):
        if member := self._any_member():
            self._note("pause", member.name)
            self._crew.freeze(member)
            time.sleep(self.dice.uniform(0.1, 1.5))
            self._crew.thaw(member)
        return bool(member)

    def freeze_a_turn(self):
        return self._freeze_a_run("turn", "TurnStarted")

    def freeze_an_action(self):
        return self._freeze_a_run("action", "ActionStarted")

    def _freeze_a_run(self, kind, claim):
        """In the middle of the run, or between its claim and its start. It wakes once the run has been closed."""
        if self.dice.random() < 0.5:
            with self._running(kind, lets_go=False) as (token, member):
                return self._freeze(member, token)
        with Trap(self._world.relay, claim, once_stored=True) as trap:
            self._cause("say") if kind == "turn" else self._cause("unasked")
            trap.sprung.wait(_AIM_SECONDS)
            return self._freeze(trap.owner)

    def freeze_an_adapter(self):
        event, once_stored = self.dice.choice(_OF_A_PLATFORM), self.dice.random() < 0.5
        with Trap(self._world.relay, event, once_stored) as trap:
            self._call_for(event)
            trap.sprung.wait(_AIM_SECONDS)
            return self._freeze(trap.owner)

    def _freeze(self, member, token=None):
        def is_given_up(worker):
            return not Stored.read(self._world).is_holding(worker)

        def wake_in_time(worker):
            time.sleep(self._world.lease + 1)
            deadline = time.monotonic() + 2 * self._world.lease + 60
            while not is_given_up(worker):
                if time.monotonic() > deadline:
                    self.failures.append(f"The work of the frozen {member.name} was never taken from it.")
                    break
                time.sleep(1)
            time.sleep(0.5)  # Its successor begins.
            self._note("thaw", member.name)
            self._world.relay.reconnect(member)
            self._crew.thaw(member)
            if token:
                time.sleep(1)
                self._ledger.let_go(token)

        if not (member and member.worker) or member.is_frozen:
            if token:
                self._ledger.let_go(token)
            return False
        if is_cut_off := self.dice.random() < 0.3:  # To the others, that looks the same.
            self._world.relay.cut_off[member] = set()
        self._crew.freeze(member, stops=not is_cut_off)
        self._note("cut-off" if is_cut_off else "freeze", f"{member.name}:{member.worker}")
        self._freezes.append(threading.Thread(target=wake_in_time, args=(member.worker,), daemon=True))
        self._freezes[-1].start()
        return True

    def await_thaw(self):
        while self._freezes:
            self._freezes.pop().join()

    # Disks and time

    def fill_the_workspace(self):
        return self._fill("workspace")

    def fill_the_disk_of_redis(self):
        return self._fill("redis")

    def fill_the_run_time_folder(self):
        return self._fill("run-time")

    def _fill(self, name):
        disk = self._world.disks[name]
        disk.shrink()
        within(self.dice.uniform(0.8, 2.5), disk.fill)
        disk.make_room()
        return True

    def step_the_clock(self):
        self._note("step", seconds := self.dice.choice(_STEPS))
        self._world.clock.step(seconds)
        return True

    # Aiming

    def _note(self, *words):
        self._ledger.note("detail", *words)

    def _is_spared(self, member):
        """While a worker is frozen, one reaper must live to count its lease."""
        return member.is_frozen or (member.name == "scheduler-1" and any(one.is_alive() for one in self._freezes))

    def _any_member(self, *roles):
        members = [member for member in self._crew.members if not roles or member.role in roles]
        self.dice.shuffle(members)
        return next((member for member in members if member.process and not self._is_spared(member)), None)

    def _kill(self, *members, **options):
        if not all(members) or any(map(self._is_spared, members)):
            return False
        self._note("kill", " ".join(f"{member.name}:{member.worker}" for member in members) or "redis")
        self._crew.kill(*members, seconds=self.dice.choice((0, 0, 0.3, 1)), **options)
        return True

    def _free_chat(self):
        """One whose turn is not with a frozen worker, as far as can be told."""
        for chat in AIMED_CHATS:
            status, state = self._clients.call("GET", f"/api/chats/{chat}/state")
            if status != 200 or not (state["running"] or state["queued"]):
                break
        return chat

    def _cause(self, deed, seconds=0):
        """Send a message without waiting, since the fault may hold its append."""
        chat = self._free_chat()
        token, body = self._clients.write(chat, deed, seconds)
        self._clients.in_turn(chat, self._clients.post, chat, token, body)
        return token

    def _call_for(self, event):
        if event in _OF_A_TURN:
            self._cause("say")
        elif event in _OF_A_REQUEST:
            self._cause(self.dice.choice(("ask", "unasked")))
        elif event in _OF_A_PLATFORM:
            for platform in self._world.fakes:  # One of them may be frozen.
                self._clients.talk(platform, self.dice)
        else:
            self._world.clock.catch_up()
            self._world.clock.step(10)

    @contextlib.contextmanager
    def _running(self, kind, *, lets_go=True):
        """A turn or an action that has begun and holds, with the member that runs it."""
        token = self._cause("hold") if kind == "turn" else self._cause("ask", "hold")
        workers = within(_AIM_SECONDS, lambda: self._ledger.find(f"{kind}-began", token))
        yield token, self._crew.named(workers[0]) if workers else None
        if lets_go:
            self._ledger.let_go(token)

    @contextlib.contextmanager
    def _held_append(self, *, once_stored):
        event = self.dice.choice((*_OF_A_TURN, *_OF_A_REQUEST, *_OF_A_PLATFORM, "JobFired"))
        with Trap(self._world.relay, event, once_stored) as trap:
            self._call_for(event)
            if trap.sprung.wait(_AIM_SECONDS):
                self._note(event, trap.owner.name)
            yield trap


def _is_keeper(pid):
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return b"keeper.py" in file.read()
    return False
