"""The people who use the assistant meanwhile. Each notes in the ledger what it sends, and what it is told."""

import collections
import contextlib
import http.client
import itertools
import json
import random
import threading
import time
from concurrent import futures

from tests.chaos.world import AIMED_CHATS, PLAIN_CHATS

DEEDS = {"say": 9, "stray": 2, "ask": 3, "ask-and-wait": 1, "unasked": 1}
_SECONDS = (0, 0, 0, 0.1, 0.3, 1)
_MOST_QUEUED = 4
_PATIENCE_SECONDS = 4  # Then an answer that has had no effect is given again.
_REPEATING = {"main": "10s", "bare": "30s"}


class Clients:
    def __init__(self, world, seed):
        self._world, self._ledger, self._seed = world, world.ledger, seed
        self._numbers = itertools.count(1)
        self._over = threading.Event()
        self._people = collections.defaultdict(lambda: futures.ThreadPoolExecutor(1))
        self._answered_at = {}
        self._is_in_a_hurry = False

    # Calls

    def call(self, method, path, body=None):
        """The status and the answer. The status is None if none came."""
        try:
            return self._world.claw.api(method, path, body, status=None)
        except (OSError, http.client.HTTPException):
            return None, None

    def insist(self, method, path, body=None):
        """Call again for as long as there is no answer, or one that says to wait."""
        while not self._over.is_set():
            status, answer = self.call(method, path, body)
            if status not in (None, 429, 503):
                if status >= 400:
                    self._ledger.note("refused", path, answer)
                return answer if status < 400 else None
            time.sleep(0.2)
        return None

    def write(self, chat, deed, seconds=0):
        """Note a new message, and return its token and the body that sends it."""
        token = f"{chat}-{next(self._numbers)}"
        self._ledger.note("sending", token, f"{deed} {seconds}")
        return token, {"message": f"{token} {deed} {seconds}", "idempotencyKey": token}

    def post(self, chat, token, body):
        if receipt := self.insist("POST", f"/api/chats/{chat}/messages", body):
            self._ledger.note("acknowledged", token, receipt["id"])
        return token

    def in_turn(self, chat, work, *arguments):
        """Each chat has one person, who does one thing after another."""
        return self._people[chat].submit(work, *arguments)

    def answer(self, token, request, verb):
        self._ledger.note("answering", token, verb)
        if self.call("POST", f"/api/requests/{request}/{verb}", {})[0] == 200:
            self._ledger.note("answered", token, verb)

    # The traffic

    def start_answering(self):
        self._in_background(self._answer_requests, random.Random(f"{self._seed} answers"))

    def add_repeating_jobs(self):
        for chat, every in _REPEATING.items():
            job = {"id": f"every-{chat}", "schedule": {"every": every}, "message": "Go on."}
            self.insist("POST", f"/api/chats/{chat}/cron", job)

    def stir(self, dice, chats):
        """The traffic around one fault. It does not go by the clock, or a slow machine would drown in it."""
        for chat in dice.sample((*PLAIN_CHATS, *self._world.fakes), chats):
            self.talk(chat, dice)
        if dice.random() < 0.15:
            self.in_turn("boxed", self._set_a_job, "boxed", dice.randint(1, 5))

    def talk(self, chat, dice):
        self.in_turn(chat, self._talk, chat, random.Random(dice.random()))

    def stop_sending(self, seconds):
        """Return whether each person has had their last message acknowledged in that time."""
        self._is_in_a_hurry = True
        last = [
            self.in_turn(chat, self.insist, "DELETE", f"/api/chats/{chat}/cron/every-{chat}") for chat in _REPEATING
        ]
        last += [self.in_turn(chat, bool) for chat in list(self._people)]
        return not futures.wait(last, seconds).not_done

    def close(self):
        self._over.set()

    def _in_background(self, work, *arguments):
        threading.Thread(target=work, args=arguments, daemon=True).start()

    def _talk(self, chat, dice):
        """A platform takes a message whatever the state of the assistant, and may deliver it twice."""
        time.sleep(dice.uniform(0, 0.4))
        fake, (status, state) = self._world.fakes.get(chat), self.call("GET", f"/api/chats/{chat}/state")
        if status == 200 and len(state["queued"]) >= _MOST_QUEUED:
            return
        for _ in range(dice.choice((1, 1, 1, 1, 3))):
            token, body = self.write(chat, *dice.choices(list(DEEDS), DEEDS.values()), dice.choice(_SECONDS))
            if fake:
                message = fake.say(body["message"])
                self._ledger.note("acknowledged", token)
                if dice.random() < 0.1:
                    fake.repeat(message)
            else:
                self.post(chat, token, body)

    def _set_a_job(self, chat, seconds):
        """Adding a job again would replace it, so it is tried once."""
        name = f"once-{next(self._numbers)}"
        job = {"id": name, "schedule": {"at": f"{seconds}s"}, "message": "Now."}
        if self.call("POST", f"/api/chats/{chat}/cron", job)[0] == 201:
            self._ledger.note("job-added", name)

    def _answer_requests(self, dice):
        while not self._over.wait(0.25):
            status, pending = self.call("GET", "/api/requests")
            for request in pending if status == 200 else ():
                last = self._answered_at.get(request["id"])
                if last is None or time.monotonic() - last > _PATIENCE_SECONDS:
                    self._consider(request, dice, is_new=last is None)

    def _consider(self, request, dice, *, is_new):
        """Approve, reject, do both at once, or leave it for now: at one of the doors that its chat has."""
        token, chat = request["args"][0], request["chatId"]
        fake = self._world.fakes.get(chat) if is_new and not self._is_in_a_hurry else None
        cards = [one for one in fake.messages(holding=request["id"]) if one.buttons] if fake else []
        if fake and not cards and dice.random() < 0.9:
            return
        self._answered_at[request["id"]] = time.monotonic()
        choices = [["approve"]] * 5 + [["reject"], ["approve", "reject"], ["approve", "approve"], []]
        for verb in ["approve"] if chat in AIMED_CHATS or self._is_in_a_hurry else dice.choice(choices):
            if cards and dice.random() < 0.8:
                self._ledger.note("answering", token, verb)
                self._in_background(_press, fake, cards[-1], verb)
            elif dice.random() < 0.3:
                self._ledger.note("answering", token, verb)
                command = {"message": f"/{verb} {request['id']}"}
                self._in_background(self.call, "POST", f"/api/chats/{chat}/messages", command)
            else:
                self._in_background(self.answer, token, request["id"], verb)

    def hang_up_on(self, path, body):
        """Send a call, and hang up as soon as its answer begins to come."""
        with contextlib.suppress(OSError), contextlib.closing(self._world.claw.connect()) as connection:
            connection.request("POST", path, json.dumps(body))
            return connection.sock.recv(12).endswith(b"200")
        return False


def _press(fake, card, verb):
    """Discord keeps no press for a bot that is away, and the card may have lost its buttons meanwhile."""
    with contextlib.suppress(AssertionError, KeyError):
        fake.press(card, verb)
