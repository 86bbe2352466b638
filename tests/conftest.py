import gc

import hypothesis
import pytest

from clawmini.sandbox import programs
from tests.chats.shared import running
from tests.support import warm_start
from tests.support.installation import Installation
from tests.support.redis_server import RedisServer
from tests.support.zsh import ZSH

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes ten seconds or more, so a parallel run starts it early")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """xdist gives each worker an equal slice of the list. The long tests are dealt to the heads of the slices."""
    workers = getattr(config, "workerinput", {}).get("workercount")
    if not workers:
        return
    long = [item for item in items if item.get_closest_marker("long")]
    ordered = [item for item in items if item not in long]
    head = 0
    for worker in range(workers):
        ordered[head:head] = long[worker::workers]
        head += (len(items) - head) // (workers - worker)
    items[:] = ordered


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import stays for good, so no search for cycles need look through it, now or later."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_sessionstart(session):
    """Install what is missing once, before any test's time limit runs."""
    for program in (programs.REDIS, programs.BUBBLEWRAP, ZSH):
        programs.require(program, print)


def pytest_sessionfinish(session):
    warm_start.close()


@pytest.fixture
def empty(tmp_path):
    """A directory with no workspace yet. Its path has a space and an accent, as a user's may."""
    installation = Installation(tmp_path / "mon café")
    yield installation
    installation.close()


@pytest.fixture
def stopped(empty):
    """A workspace as `init` leaves it, with no server running."""
    return empty.init()


@pytest.fixture
def claw(stopped):
    """A running workspace whose agents are in the real sandbox."""
    return stopped.up()


@pytest.fixture
def unconfined(empty):
    """A running workspace with no sandbox."""
    return empty.init("none").up()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One running workspace for a module's tests, each of which makes its own `Chat(shared)`."""
    with running(tmp_path_factory) as installation:
        yield installation


@pytest.fixture
def outside_redis(tmp_path):
    """A Redis over TCP with a password. To use it, put its `url` into a workspace's `env` as CLAWMINI_REDIS_URL."""
    server = RedisServer(tmp_path / "redis").start()
    yield server
    server.kill()
