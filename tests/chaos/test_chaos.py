"""A short run of scripts/chaos, and the proof that its checker can fail."""

import subprocess
import sys

import pytest

from tests.chaos.faults import FREEZES, GENTLE, HARSH
from tests.chaos.isolation import CHECKOUT

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]


def chaos(*options):
    command = [sys.executable, "-m", "tests.chaos", *options]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_promises_hold_through_a_round_of_faults():
    count = len(FREEZES + GENTLE + HARSH)

    said = chaos("--seed", "1", "--faults", str(count), "--lease", "4")

    assert f"\n{count} faults in" in said
    assert "No violation." in said


def test_the_checker_objects_when_a_safeguard_is_removed():
    said = chaos("--prove")

    assert "Without claim: nothing runs twice" in said
    assert "Without version-check: nothing runs twice" in said
    assert "Without deduplication: no message is stored twice" in said
