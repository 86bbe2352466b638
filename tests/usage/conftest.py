import itertools
import time

import pytest

from tests.drivers import fake
from tests.support.installation import Installation

_numbers = itertools.count()
ZONE, HOURS_AHEAD = "Etc/GMT-14", 14


def until_hour(claw, hour):
    """Move the clock on to the next time that it is this hour in the user's zone."""
    now = time.time() + float((claw.root / ".clock").read_text())
    claw.advance_clock(((hour - HOURS_AHEAD) * 3600 - now) % 86400)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """With fake CLIs, two turn workers, and a clock that is far from the user's midnight."""
    folder = tmp_path_factory.mktemp("usage")
    claw = Installation(folder / "workspace").init()
    for name in ("claude", "codex"):
        fake.install(folder / "bin", name)
    claw.env["PATH"] = f"{folder / 'bin'}:{claw.env['PATH']}"
    claw.configure(timezone=ZONE, sessionTimeout=False)
    try:
        claw.serve_with_clock()
        claw.serve_with_clock("turns")
        until_hour(claw, 20)
        yield claw
    finally:
        claw.close()


@pytest.fixture
def name():
    return f"ai{next(_numbers)}"
