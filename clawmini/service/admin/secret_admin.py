"""Storing and removing the secrets that the proxy puts in for agents."""

import re
from collections.abc import Sequence

from clawmini.config.access import FIXED_VARIABLES, check_variable
from clawmini.config.credentials import USUAL_HEADERS, Credential, read_credentials, write_credentials
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core import network
from clawmini.core.errors import Refused
from clawmini.store.locks import locked

_HEADER = re.compile(r"[A-Za-z0-9_-]+")
_VALUE = re.compile(r"[\x20-\x7e]{1,16384}")
_HEADERS_OF_THE_PROTOCOL = ("host", "content-length", "transfer-encoding", "connection", "upgrade")


def check_secret(
    workspace: Workspace, name: str, agent_id: str, hosts: Sequence[str], headers: Sequence[str] = ()
) -> tuple[str, ...]:
    """Check all but the value, so that nobody types one in vain. Return the hosts in their plain form."""
    if check_variable(name) in FIXED_VARIABLES:
        raise Refused(f"{name} is set by the sandbox. Choose another name.")
    SettingsSource(workspace).current().agent(agent_id)
    for header in headers:
        if not _HEADER.fullmatch(header) or header.lower() in _HEADERS_OF_THE_PROTOCOL:
            raise Refused(f"{header[:80]!r} cannot carry a secret. Name a header such as X-Api-Key.")
    return tuple(map(network.check_pattern, hosts))


def set_secret(
    workspace: Workspace, name: str, agent_id: str, hosts: Sequence[str], value: str, headers: Sequence[str] = ()
) -> Credential:
    plain_hosts, value = check_secret(workspace, name, agent_id, hosts, headers), value.strip().lstrip("\ufeff")
    if not _VALUE.fullmatch(value):
        raise Refused("A secret must be one line of plain ASCII, and not empty. Paste just the key.")
    credential = Credential(name, agent_id, plain_hosts, value, tuple(map(str.lower, headers)) or USUAL_HEADERS)
    with locked(workspace.run / "secrets.lock"):
        others = [other for other in read_credentials(workspace) if (other.name, other.agent) != (name, agent_id)]
        write_credentials(workspace, [*others, credential])
    return credential


def remove_secrets(workspace: Workspace, agent_id: str, name: str | None = None) -> bool:
    """Remove one of an agent's secrets, or all of them. Return whether there was any."""
    with locked(workspace.run / "secrets.lock"):
        stored = read_credentials(workspace)
        kept = [other for other in stored if other.agent != agent_id or name not in (None, other.name)]
        if kept != stored:
            write_credentials(workspace, kept)
    return kept != stored
