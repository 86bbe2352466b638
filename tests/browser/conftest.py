import socket

import pytest

from tests.browser import chromium
from tests.drivers import fake
from tests.support.installation import Installation


@pytest.fixture(scope="module")
def browser():
    """For a module only: while Playwright is up, its event loop keeps async tests from running in this process."""
    with chromium.launched() as launched:
        yield launched


@pytest.fixture(scope="module")
def claw(tmp_path_factory):
    """A running workspace that finds a fake `claude`, and that comes back on the same port after a restart."""
    folder = tmp_path_factory.mktemp("browser")
    fake.install(folder / "bin", "claude")
    claw = Installation(folder / "mon café").init()
    claw.env |= {"PATH": f"{folder / 'bin'}:{claw.env['PATH']}", "CLAUDE_CONFIG_DIR": str(folder / "elsewhere")}
    with socket.socket() as reservation:  # While the server is down, the port must not go to another test.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        claw.env["CLAWMINI_WEB_PORT"] = str(reservation.getsockname()[1])
        yield claw.up()
        claw.close()
