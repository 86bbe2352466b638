"""The secrets of every agent and adapter together, for text that may yet go to any of them."""

from clawmini.config.settings import Settings
from clawmini.core.errors import Refused
from clawmini.sandbox.secrets import Secrets
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime

_latest: tuple[Settings, Secrets] | None = None


def known_secrets(runtime: Runtime, settings: Settings) -> Secrets:
    """Every message needs them, so they are gathered only when the settings have changed."""
    global _latest
    if _latest is None or _latest[0] is not settings:
        values = [value for agent in settings.agents.values() for value in runs.secrets_of(runtime, agent).values]
        values += [adapter.token for adapter in settings.adapters.values() if adapter.token]
        _latest = settings, Secrets([*runtime.secrets.values, *values])
    return _latest[1]


def secrets_now(runtime: Runtime) -> Secrets:
    """For the process logs, which are also written while the settings are broken."""
    try:
        return known_secrets(runtime, runtime.settings.last())
    except Refused:
        return runtime.secrets
