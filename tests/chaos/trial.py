"""One run: rounds of faults with a check after each, and then a time to heal, with all the checks."""

import collections
import itertools
import math
import random
import time

from tests.chaos import aftermath, checker
from tests.chaos.clients import Clients
from tests.chaos.faults import FREEZES, GENTLE, HARSH, Faults, within

_HEALING_SECONDS = 90  # Without any progress.
_PROOF_SECONDS = 30
_TRIES = 2
_BEYOND_EXPIRY_SECONDS = 2 * 3600

# For each safeguard: the fault that it alone stands up to, and the rule that must object without it.
PROOFS = {
    "claim": ("kill_in_an_action", checker.nothing_runs_twice),
    "version-check": ("overtake_a_claim", checker.nothing_runs_twice),
    "deduplication": ("lose_an_acknowledgement", checker.no_message_is_stored_twice),
}


class Trial:
    def __init__(self, world, seed, say):
        self.done = collections.Counter()
        self.seen = None
        self._world, self._seed, self._say = world, seed, say
        self._clients = Clients(world, seed)
        self._faults = Faults(world, self._clients)
        self._began = time.monotonic()

    def run(self, count, minutes=math.inf):
        """Return the objections. The faults end with their count, or else when the time is up."""

        def is_over():
            return self.done.total() == count or time.monotonic() - self._began > 60 * minutes

        self._clients.start_answering()
        self._clients.add_repeating_jobs()
        try:
            for number in itertools.count():
                self._round(number, count, is_over)
                if found := self._check(checker.ALWAYS):
                    return found
                if is_over():
                    return self._heal() or aftermath.objections(self._world, self._clients)
        finally:
            self._clients.close()

    def prove(self, safeguard):
        """Return what the safeguard's rule objects to, after its fault."""
        name, rule = PROOFS[safeguard]
        self._clients.start_answering()
        try:
            for attempt in range(3 * _TRIES):
                if self._strike(name, attempt) and (found := within(_PROOF_SECONDS, lambda: self._check([rule]))):
                    return found
            return []
        finally:
            self._clients.close()

    def _round(self, number, count, is_over):
        """The first has each fault once, and half the traffic. A freeze lasts a lease, so others go on meanwhile."""
        dice, copies = random.Random(f"{self._seed} {number}"), 2 if number else 1
        gentle, harsh = list(GENTLE * copies), list(HARSH * copies + GENTLE * (copies - 1))
        for names in (gentle, harsh):
            dice.shuffle(names)
        for phase, names in enumerate(([*FREEZES, *gentle], harsh)):
            for place, name in enumerate(names):
                if is_over():
                    break
                self._clients.stir(dice, chats=copies)
                time.sleep(dice.uniform(0, 0.4))
                if any(self._strike(name, (number, phase, place, attempt)) for attempt in range(_TRIES)):
                    self._say(f"{time.monotonic() - self._began:6.1f} s  {self.done.total()}/{count}  {name}")
            self._faults.await_thaw()

    def _strike(self, name, place):
        self._faults.dice = random.Random(f"{self._seed} {place}")
        self._world.ledger.note("fault", name, time.strftime("%T", time.gmtime()))
        if has_hit := getattr(self._faults, name)():
            self.done[name] += 1
        return has_hit

    def _check(self, rules):
        self.seen = checker.Evidence(self._world)
        return [*self._faults.failures, *checker.objections(self.seen, rules)]

    def _heal(self):
        """Wait for as long as the objections keep changing. The step of the clock closes unanswered requests."""
        self._say("The faults are over. Waiting for all work to end.")
        if not self._clients.stop_sending(_HEALING_SECONDS):
            return ["every part heals: messages are still not taken", *self._check(checker.ALWAYS)]
        self._world.clock.catch_up()
        self._world.clock.step(_BEYOND_EXPIRY_SECONDS)
        before, deadline = None, 0
        while found := self._check(checker.AT_REST):
            if set(found) != before:
                before, deadline = set(found), time.monotonic() + _HEALING_SECONDS
            elif time.monotonic() > deadline:
                break
            time.sleep(0.5 + len(self.seen.log.events) / 10_000)
        return found + checker.objections(self.seen, checker.ALWAYS)
