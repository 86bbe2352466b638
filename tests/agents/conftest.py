import subprocess
from pathlib import Path

import pytest

from clawmini.sandbox.egress import minting
from tests.support import warm_start
from tests.support.mock_model import MockModel

_READ_LATE = {"SSL_CERT_FILE"}


@pytest.fixture(scope="session")
def clis():
    """The folder with the pinned CLIs."""
    script = Path(__file__).parents[2] / "scripts" / "install-clis"
    return Path(subprocess.run([script], stdout=subprocess.PIPE, text=True, check=True).stdout.strip())


@pytest.fixture
def model():
    with MockModel() as mock:
        yield mock


@pytest.fixture
def secure_model(stopped, tmp_path, monkeypatch):
    """Over TLS, as a provider is, with an authority that the server is told to trust."""
    authority, begin = minting.new_authority(), b"-----BEGIN CERTIFICATE"
    (tmp_path / "authority.pem").write_bytes(begin + authority.partition(begin)[2])
    (tmp_path / "mock.pem").write_bytes(minting.certify("127.0.0.1", authority))
    stopped.env["SSL_CERT_FILE"] = str(tmp_path / "authority.pem")
    # The proxy reads that variable when it needs it, so the server may be forked all the same.
    can_fork = warm_start.can_fork
    monkeypatch.setattr(warm_start, "can_fork", lambda env: can_fork({it: env[it] for it in env.keys() - _READ_LATE}))
    with MockModel(tmp_path / "mock.pem") as mock:
        yield mock
