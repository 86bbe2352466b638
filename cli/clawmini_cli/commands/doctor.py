"""`clawmini doctor`."""

import socket
import textwrap
from collections import Counter
from typing import Any

import click

from clawmini.config.workspace import Workspace, find_workspace
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini_cli.client import Client, CutOff, NotRunning
from clawmini_cli.output import json_option, say, show_json

_INDENT = " " * 9


def _status(workspace: Workspace) -> dict[str, Any] | None:
    socket.setdefaulttimeout(2 * limits.REDIS_CALL_SECONDS)  # A server that hangs is a finding too.
    try:
        return dict(Client(workspace, starts_server=False).get("/api/status"))
    except NotRunning:
        return None
    except (CutOff, TimeoutError):
        raise Refused("The server gives no answer. See `clawmini logs`, then run `clawmini down` and `up`.") from None
    finally:
        socket.setdefaulttimeout(None)


@click.command()
@json_option
def doctor(as_json: bool) -> int:
    """Try Redis, the sandbox and each agent's program, and check settings, files and disk. Exits 1 on a fault.

    Each finding comes with its fix.
    """
    import msgspec

    from clawmini.service.monitoring.doctor.checkup import examine

    workspace, findings = find_workspace(), []
    for finding in examine(workspace, lambda: _status(workspace)):
        findings.append(finding)
        if not as_json:
            subject = f"{finding.id} ({finding.agent})" if finding.agent else finding.id
            details = f"{subject}: {finding.message}" + (f"\nFix: {finding.fix}" if finding.fix else "")
            say(f"{finding.level:<9}{textwrap.indent(details, _INDENT).lstrip()}")
    levels = Counter(finding.level for finding in findings)
    if as_json:
        show_json({"healthy": not levels["fault"], "findings": msgspec.to_builtins(findings)})
    else:
        say(f"\nFaults: {levels['fault']}. Warnings: {levels['warning']}.")
    return int(levels["fault"] > 0)
