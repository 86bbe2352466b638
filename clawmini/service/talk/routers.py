"""The user's own routers: host commands that may change a message before it is queued."""

import json
from dataclasses import dataclass, field
from typing import Any

import msgspec
import structlog

from clawmini.config.schema import is_variable
from clawmini.config.settings import Settings
from clawmini.core import limits
from clawmini.sandbox.confinement import SHELL
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Launch
from clawmini.sandbox.secrets import Secrets
from clawmini.service.known_secrets import known_secrets
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime

logger = structlog.get_logger()

LONGEST_SESSION = 128


@dataclass
class Routed:
    message: str
    agent: str
    session: str
    env: dict[str, str] = field(default_factory=dict)
    reply: str | None = None
    action: str | None = None


def is_session(name: str) -> bool:
    return 0 < len(name) <= LONGEST_SESSION and name.isprintable()


async def route(runtime: Runtime, settings: Settings, commands: list[str], chat_id: str, routed: Routed) -> list[str]:
    """Return a warning for each router that failed, and so changed nothing."""
    secrets, warnings = known_secrets(runtime, settings), []
    for command in commands:
        if routed.action == "stop":
            break
        settings.check_host_command(runtime.workspace, f"The router {command!r}", command, runtime.workspace.root)
        given = {"message": routed.message, "chatId": chat_id, "agentId": routed.agent, "sessionId": routed.session}
        action = {"action": routed.action} if routed.action else {}
        answer = await _ask(runtime, secrets, command, {**given, "env": routed.env, **action})
        if isinstance(answer, dict):
            _apply(routed, answer)
        else:
            warnings.append(
                secrets.redact(f"The router {command!r} {answer}, and was passed over. See `clawmini logs`.")
            )
    return warnings


async def _ask(runtime: Runtime, secrets: Secrets, command: str, given: dict[str, Any]) -> dict[str, Any] | str:
    """The router's answer, or how it failed."""
    with runs.new_run(runtime, limits.ROUTER_SECONDS, secrets) as run:
        stdin = run.folder / "input"
        stdin.write_text(json.dumps(given, ensure_ascii=False) + "\n", encoding="utf-8")
        with Confined(runtime.workspace.root).folder() as root:
            ended = await runtime.runner.run(Launch([SHELL, "-c", command], runtime.host_variables), run, root, stdin)
        cause = "timed out" if ended.how == "timed_out" else ended.describe()
        if ended.succeeded:
            try:
                return msgspec.json.decode(ended.stdout.file().read_bytes(), type=dict[str, Any])
            except (ValueError, RecursionError):
                cause = "did not print one JSON object"
    logger.warning("router_failed", router=secrets.redact(command), cause=cause, stderr=ended.stderr.text(500))
    return cause


def _apply(routed: Routed, answer: dict[str, Any]) -> None:
    for name in ("message", "agent", "reply"):
        if isinstance(answer.get(name), str):
            setattr(routed, name, answer[name])
    if isinstance(answer.get("session"), str) and is_session(answer["session"]):
        routed.session = answer["session"]
    if answer.get("action") in ("stop", "interrupt", "continue"):
        routed.action = answer["action"]
    if isinstance(env := answer.get("env"), dict):
        routed.env |= {
            name: value for name, value in env.items() if isinstance(value, str) and is_variable(name, value)
        }
