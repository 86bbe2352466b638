"""What a scripted server's headers say of a subscription, for each CLI that can pass that on."""

import time
from datetime import UTC, datetime
from urllib.parse import quote

RESET = str(int(time.time()) + 4 * 3600)  # Claude Code drops a reset that is too far off.
RESET_TIME = datetime.fromtimestamp(int(RESET), UTC).isoformat()


def with_used(name, percent):
    """The headers, and what then remains of each window."""
    both = {"five_hour": (100 - percent) / 100, "seven_day": 0.5}
    if name == "claude":
        said = {"status": "allowed", "representative-claim": "five_hour", "reset": RESET}
        said |= {"5h-utilization": str(percent / 100), "5h-reset": RESET, "7d-utilization": "0.5", "7d-reset": RESET}
        return {f"anthropic-ratelimit-unified-{key}": value for key, value in said.items()}, both
    if name == "codex":
        said = {"primary-used-percent": str(percent), "primary-window-minutes": "300", "primary-reset-at": RESET}
        said |= {"secondary-used-percent": "50", "secondary-window-minutes": "10080", "secondary-reset-at": RESET}
        return {f"x-codex-{key}": value for key, value in said.items()}, both
    if name == "gemini":
        return {}, {}
    quota = f"ent=300&ov=0.0&ovPerm=false&rem={100 - percent}&rst={quote(RESET_TIME)}"
    return {"x-quota-snapshot-premium_interactions": quota}, {"premium_interactions": (100 - percent) / 100}


def check_what_is_shown(claw, remaining):
    windows = claw.api("GET", "/api/usage?agent=ai")["windows"]
    shown = {window["name"]: (window["remaining"], window["resetsAt"]) for window in windows}
    assert shown == {name: (share, RESET_TIME) for name, share in remaining.items()}
