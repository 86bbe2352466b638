"""What a sandbox is given to use the proxy: the relay, certificates, a hosts file, and the variables that name them."""

import asyncio
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from clawmini.config.workspace import Workspace
from clawmini.core import network
from clawmini.core.network import Destination
from clawmini.sandbox import bundles
from clawmini.sandbox.egress import trust
from clawmini.sandbox.egress.authority import Authority

SOCKET_NAME = "proxy.sock"
_FIRST_RELAY_PORT = 13128
_ALL, _ADDED = "certificates.pem", "added-certificates.pem"
_HOSTS = b"127.0.0.1 localhost\n::1 localhost\n"
_START = "import sys; sys.path.append(sys.argv[1]); import clawmini_relay; clawmini_relay.main(sys.argv[2:])"
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_CERTIFICATE_VARIABLES = {
    _ALL: (
        "SSL_CERT_FILE",
        "CURL_CA_BUNDLE",
        "GIT_SSL_CAINFO",
        "REQUESTS_CA_BUNDLE",
        "PIP_CERT",
        "npm_config_cafile",
        "CARGO_HTTP_CAINFO",
    ),
    _ADDED: ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"),  # These add to authorities that are built in.
}

_built: dict[Path, tuple[object, Path]] = {}


def _build(workspace: Workspace, authority: Authority) -> Path:
    system = dict.fromkeys(trust.certificates_in(trust.system_file()))
    named = (certificate for certificate in trust.certificates_in(trust.named_file()) if certificate not in system)
    added = b"".join([*trust.certificates_in(authority.file), *named])
    files = {
        "clawmini_relay.py": Path(__file__).with_name("relay.py").read_bytes(),
        "hosts": _HOSTS,
        _ALL: added + b"".join(system),
        _ADDED: added,
    }
    return bundles.build(workspace, "network", {name: content for name, content in files.items() if content})


async def folder_for(workspace: Workspace, authority: Authority) -> Path:
    version = trust.version_of(authority.file, trust.system_file(), trust.named_file())
    built_from, folder = _built.get(workspace.root, (None, None))
    if folder is None or built_from != version or not folder.is_dir():
        folder = await asyncio.to_thread(_build, workspace, authority)
        _built[workspace.root] = (version, folder)
    return folder


@dataclass(frozen=True)
class Entrance:
    """The `Egress` of a running proxy. `login` is what a proxy on TCP asks for, since any user can connect to it."""

    folder: Path
    support: Path
    port: int | None
    login: str
    domains: Iterable[str]

    def _loopback(self) -> list[Destination]:
        return network.listed_loopback(self.domains)

    def _relay_port(self) -> int:
        taken = {destination.port for destination in self._loopback()}
        return next(port for port in itertools.count(_FIRST_RELAY_PORT) if port not in taken)

    def variables(self, support_inside: str) -> dict[str, str]:
        url = f"http://{self.login}@127.0.0.1:{self.port}" if self.port else f"http://127.0.0.1:{self._relay_port()}"
        found = {**dict.fromkeys(_PROXY_VARIABLES, url), "NO_PROXY": "", "no_proxy": "", "NODE_USE_ENV_PROXY": "1"}
        for file, names in _CERTIFICATE_VARIABLES.items():
            if (self.support / file).exists():
                found |= dict.fromkeys(names, f"{support_inside}/{file}")
        return found

    def relay(self, support_inside: str, folder_inside: str) -> list[str]:
        arguments = [f"{folder_inside}/{SOCKET_NAME}", str(self._relay_port()), *map(str, self._loopback())]
        return [bundles.python(), "-IS", "-c", _START, support_inside, *arguments, "--"]
