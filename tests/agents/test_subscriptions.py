"""Each real CLI that can, passes on what a scripted server's headers say of a subscription."""

import time
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from tests.agents.test_real_clis import KEY, MODELS

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

RESET = str(int(time.time()) + 4 * 3600)  # Claude Code drops a reset that is too far off.
RESET_TIME = datetime.fromtimestamp(int(RESET), UTC).isoformat()
_ANTHROPIC = {"status": "allowed", "representative-claim": "five_hour", "reset": RESET}
_ANTHROPIC |= {"5h-utilization": "0.25", "5h-reset": RESET, "7d-utilization": "0.5", "7d-reset": RESET}
_CHATGPT = {"primary-used-percent": "25", "primary-window-minutes": "300", "primary-reset-at": RESET}
_CHATGPT |= {"secondary-used-percent": "50", "secondary-window-minutes": "10080", "secondary-reset-at": RESET}
_COPILOT = {"x-quota-snapshot-premium_interactions": f"ent=300&ov=0.0&ovPerm=false&rem=35.5&rst={quote(RESET_TIME)}"}
_BOTH = {"five_hour": 0.75, "seven_day": 0.5}
CASES = {
    "claude": ({f"anthropic-ratelimit-unified-{key}": value for key, value in _ANTHROPIC.items()}, _BOTH),
    "codex": ({f"x-codex-{key}": value for key, value in _CHATGPT.items()}, _BOTH),
    "opencode": (_COPILOT, {"premium_interactions": 0.355}),
    "pi": (_COPILOT, {"premium_interactions": 0.355}),
}


def test_what_remains_of_a_subscription_is_shown(stopped, clis, model):
    """In one workspace, and beside the guard's plugins."""
    stopped.env["PATH"] = f"{clis}:{stopped.env['PATH']}"
    stopped.configure(timezone="UTC")
    stopped.write(".clawmini/permissions.json", {"rules": [{"command": "printf", "action": "deny"}]})
    for name in CASES:
        env = {"MODEL": MODELS.get(name, "org/small"), **({"CLAUDE_CODE_OAUTH_TOKEN": KEY} if name == "claude" else {})}
        stopped.add_agent(name, extends=name, baseUrl=model.base_url(name), env=env, fallbacks=[])
    stopped.up()

    for name, (headers, remaining) in CASES.items():
        model.headers = headers
        assert stopped.reply("say<<Hello.>>", name) == "Hello."

        windows = stopped.api("GET", f"/api/usage?agent={name}")["windows"]
        assert {window["name"]: window["remaining"] for window in windows} == remaining
        assert {window["resetsAt"] for window in windows} == {RESET_TIME}
