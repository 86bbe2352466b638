"""How the audit commands reach the log."""

import socket
from collections.abc import Callable

import click

from clawmini_cli.client import Client
from clawmini_cli.output import warn


class AuditClient(Client):
    """A look at the log must cause no effect. So with no server, this starts none, and answers its calls itself."""

    _connect_within: Callable[[], socket.socket] | None = None

    def _connect_without_server(self) -> socket.socket:
        if self._connect_within is None:
            from clawmini_workers.errand import serving

            self._connect_within = click.get_current_context().with_resource(serving(self.workspace, warn))
        return self._connect_within()
