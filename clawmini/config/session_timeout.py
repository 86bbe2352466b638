"""When a chat's sessions end. The router `@clawmini/session-timeout` overrides the setting `sessionTimeout`."""

from typing import Any, NamedTuple

from clawmini.config.schema import TIMEOUT_ROUTER, Router, WorkspaceFile, session_seconds


class SessionTimeout(NamedTuple):
    """With no `seconds` it is off. `prompt` is the user's own, for the session's last turn."""

    seconds: float | None
    prompt: str | None


def session_timeout(workspace: WorkspaceFile, own_routers: list[str | Router] | None) -> SessionTimeout:
    options: dict[str, Any] = {}
    for router in workspace.routers if own_routers is None else own_routers:
        if isinstance(router, Router) and router.use == TIMEOUT_ROUTER and isinstance(router.options, dict):
            options = router.options
    return SessionTimeout(session_seconds(options.get("timeout", workspace.session_timeout)), options.get("prompt"))
