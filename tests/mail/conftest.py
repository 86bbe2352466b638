import pytest

from tests.mail.servers import Servers, User


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    started = Servers(tmp_path_factory.mktemp("mail"))
    yield started
    started.close()


@pytest.fixture
def ann(servers):
    user = User(servers)
    yield user
    servers.config.lacking = ()
    user.program.shutdown()
