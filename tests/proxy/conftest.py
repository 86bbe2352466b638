import tempfile
from pathlib import Path

import pytest

from clawmini.config.workspace import Workspace
from clawmini.sandbox.egress import minting
from tests.proxy.rig import HOST, Proxy, Site


@pytest.fixture(scope="package")
def certificates(tmp_path_factory):
    """An authority of the tests' own, which stands for a public one, and what it has certified."""
    folder, authority = tmp_path_factory.mktemp("certificates"), minting.new_authority()
    (folder / "public.pem").write_bytes(authority)
    (folder / "site.pem").write_bytes(minting.certify(HOST, authority))
    (folder / "other.pem").write_bytes(minting.certify("other.example.com", authority))
    (folder / "unknown.pem").write_bytes(minting.certify(HOST, minting.new_authority()))
    return folder


@pytest.fixture(scope="package")
def workspace(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("mon café"))
    workspace.folder.mkdir()
    return workspace


@pytest.fixture
def plain(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.fixture
def secure(tmp_path, certificates):
    with Site(tmp_path, certificates / "site.pem") as site:
        yield site


@pytest.fixture
def proxy(workspace, plain, secure, certificates, monkeypatch):
    """It allows HOST, and starts with its first client."""
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "public.pem"))
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        made = Proxy(workspace, Path(folder), {80: plain.server_port, 443: secure.server_port})
        made.gate.domains.append(HOST)
        yield made
        made.close()
