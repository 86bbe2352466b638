import pytest

from clawmini.service.runtime import Runtime
from clawmini.store.connection import Connection
from clawmini.store.identity import load_identity
from tests.audit.past import Past
from tests.chats.shared import running
from tests.support.installation import Installation
from tests.support.redis_server import RedisServer


@pytest.fixture(scope="package")
def live(tmp_path_factory):
    """One running workspace, in which each test has a chat of its own."""
    with running(tmp_path_factory) as claw:
        claw.configure(timezone="Asia/Kolkata")
        claw.add_policy("show", "cat", allowHelp=True)
        claw.add_policy("greet", "echo", "hello")
        claw.add_policy("free", "echo", "free", autoApprove=True)
        yield claw


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), appendonly="no").start()
    yield server
    server.kill()


@pytest.fixture
async def past(tmp_path, server):
    """A log with no server behind it, which a test fills as it likes."""
    claw = Installation(tmp_path).init()
    claw.configure(timezone="UTC")
    identity = load_identity(claw.workspace)
    found = Past(claw)
    connection = Connection.to(server.url, identity.id)
    found.runtime = Runtime(claw.workspace, identity, connection, "worker", lambda: found.now)
    yield found
    await connection.close()
