import itertools

import pytest

from tests.drivers import fake
from tests.support.installation import Installation

_numbers = itertools.count()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A running workspace that finds fake CLIs first."""
    folder = tmp_path_factory.mktemp("drivers")
    claw = Installation(folder / "mon café")
    for name in ("claude", "codex", "gemini"):
        fake.install(folder / "bin", name)
    claw.init()
    claw.env |= {"PATH": f"{folder / 'bin'}:{claw.env['PATH']}", "CLAUDE_CONFIG_DIR": str(folder / "elsewhere")}
    claw.up()
    yield claw
    claw.close()


@pytest.fixture
def agent(shared):
    return fake.FakeAgent(shared, f"ai{next(_numbers)}")
