"""Run the real roles under random faults, and check the promises. Exits 1 on any violation."""

import argparse
import collections
import json
import math
import os
import shlex
import sys
import time
from pathlib import Path

from tests.chaos import isolation
from tests.support import warm_start

_SAFEGUARDS = ("claim", "version-check", "deduplication")
_MOST_SHOWN = 20


def _positive(text):
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def _options():
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="decides the faults and the traffic (1)")
    parser.add_argument("--faults", type=_positive, default=100, metavar="N", help="how many (100)")
    parser.add_argument("--minutes", type=_positive, default=math.inf, metavar="N", help="end the faults by then")
    parser.add_argument("--machines", action="store_true", help="put the workers on two machines made of namespaces")
    parser.add_argument("--lease", type=_positive, metavar="SECONDS", help="in place of the product's 20 s of silence")
    parser.add_argument("--without", choices=_SAFEGUARDS, help="remove a safeguard, so that the run fails")
    parser.add_argument("--prove", action="store_true", help="remove each in turn; exit 0 if the checker objects")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the ledger, the events and the roles' logs")
    return parser.parse_args()


def _say(line):
    print(line, flush=True)


def _run(options):
    from tests.chaos.trial import Trial
    from tests.chaos.world import World

    lease = {"lease": options.lease} if options.lease else {}
    _say("Starting Redis, the platforms and the roles.")
    with World(without=options.without, has_machines=options.machines, **lease) as world:
        trial, began = Trial(world, options.seed, _say), time.monotonic()
        try:
            found = trial.run(options.faults, options.minutes)
        finally:
            if options.keep:
                _keep(world, trial, options.keep)
    _summarise(trial, time.monotonic() - began)
    for objection in found[:_MOST_SHOWN]:
        _say(f"VIOLATION  {objection}")
    if not found:
        _say("No violation.")
        return 0
    again = shlex.join(["scripts/chaos", *sys.argv[1:], *(() if options.keep else ("--keep", "chaos-evidence"))])
    _say(f"Violations: {len(found)}. This gives the same faults again, though not the same timing:\n  {again}")
    return 1


def _keep(world, trial, folder):
    world.keep(folder)
    events = trial.seen.log.events if trial.seen else ()
    (folder / "events.jsonl").write_text("".join(f"{json.dumps(event._asdict())}\n" for event in events))


def _summarise(trial, seconds):
    def listed(counts):
        return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))

    log, total = trial.seen.log, trial.done.total()
    _say(f"{total} faults in {seconds:.0f} s, {60 * total / seconds:.0f} a minute: {listed(trial.done)}")
    _say(f"{len(log.events)} events, {len(trial.seen.messages)} messages, {len(log.of('JobFired'))} firings of jobs")
    for name, kind in (("turns", "TurnEnded"), ("actions", "ActionEnded"), ("deliveries", "DeliveryEnded")):
        outcomes = collections.Counter(event.fields["outcome"] for event in log.of(kind))
        _say(f"{outcomes.total()} {name}: {listed(outcomes)}")


def _prove(options):
    from tests.chaos.trial import Trial
    from tests.chaos.world import World

    unnoticed = 0
    for safeguard in _SAFEGUARDS:
        with World(without=safeguard, roles={"api": 1, "turns": 1, "policies": 2, "scheduler": 1}) as world:
            found = Trial(world, options.seed, _say).prove(safeguard)
        _say(f"Without {safeguard}: {found[0] if found else 'THE CHECKER SAW NOTHING'}")
        unnoticed += not found
    return int(bool(unnoticed))


def main():
    options = _options()
    if options.keep:
        options.keep = options.keep.resolve()
        options.keep.mkdir(parents=True, exist_ok=True)
    isolation.enter([options.keep] if options.keep else [])
    warm_start.warm_up("tests.chaos.role", *([] if options.prove else ["clawmini.adapters.discord.platform"]))
    try:
        code = (_prove if options.prove else _run)(options)
    except KeyboardInterrupt:
        code = 130
    _say(f"It took {isolation.processor_seconds():.0f} s of processor time.")
    os._exit(code)  # Whatever still runs ends with the namespace.


if __name__ == "__main__":
    main()
