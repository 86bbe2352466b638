"""Fuzz one target with atheris: `python -m tests.fuzz.engine TARGET SECONDS SEED FOLDER`.

It goes on after a finding, and keeps the shortest input for each place that raised.
"""

import os
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

from tests.fuzz import mutation, targets

SECONDS_FOR_AN_INPUT = 10  # Instrumented code is several times slower.
STRETCHING_SHARE = 0.25


class TooSlow(BaseException):
    pass


def _too_slow(*_):
    raise TooSlow


class Campaign:
    """Its times are the processor's, so a busy machine finds the same."""

    def __init__(self, name, run, seconds, seed, kept):
        self._name, self._run, self._seconds, self._kept = name, run, seconds, kept
        self._random = random.Random(seed)
        self._began = time.process_time()
        self._inputs, self._stretching = 0, 0.0
        self._findings = {}

    def _try(self, data):
        self._inputs += 1
        signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_AN_INPUT)
        try:
            self._run(data)
        except (Exception, TooSlow) as error:
            signal.setitimer(signal.ITIMER_PROF, 0)
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame[0]]
            frame = next(frame for frame in reversed(ours) if frame[0].startswith(os.getcwd()) and frame[0] != __file__)
            place = f"{self._name}-{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            if len(data) < self._findings.get(place, sys.maxsize):
                self._findings[place] = len(data)
                (self._kept / place).write_bytes(data)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def take(self, data):
        self._try(data)
        now = time.process_time()
        if data and self._stretching < STRETCHING_SHARE * (now - self._began):
            self._try(mutation.stretched(data, self._random))
            self._stretching += time.process_time() - now
        if now - self._began > self._seconds:
            print(f"{self._name}: {self._inputs:,} inputs, {len(self._findings)} findings")
            print(*(f"  {self._kept / place}\n" for place in self._findings), sep="", end="", flush=True)
            os._exit(bool(self._findings))

    def mutate(self, data, most, seed):
        changed = self._random.random() < 0.6 and mutation.restructured(data, self._random)
        return changed[:most] if changed else atheris.Mutate(data, most)


def main(name, seconds, seed, kept):
    with atheris.instrument_imports(include=["clawmini"]):
        target = targets.load(name)
    scratch, seeds = Path(tempfile.mkdtemp()), targets.seeds_of(target)
    corpus, folder, words = scratch / "corpus", scratch / "target", scratch / "words"
    corpus.mkdir()
    folder.mkdir()
    for number, data in enumerate(seeds):
        (corpus / str(number)).write_bytes(data)
    found = sorted(set(re.findall(rb"[A-Za-z_-]{3,30}|[^\w\s]{1,4}", b" ".join(seeds))))
    words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in found))
    signal.signal(signal.SIGPROF, _too_slow)
    campaign = Campaign(name, target.prepare(folder), float(seconds), int(seed), Path(kept))
    options = [f"-seed={seed}", f"-dict={words}", f"-artifact_prefix={kept}/{name}-", "-verbosity=0"]
    bounds = [f"-max_len={max(2048, 2 * max(map(len, seeds)))}", "-rss_limit_mb=1024", "-timeout=120"]
    atheris.Setup([name, *options, *bounds, str(corpus)], campaign.take, custom_mutator=campaign.mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
