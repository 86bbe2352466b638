"""Why the sandbox did not start, and what would mend that."""

from collections.abc import Callable
from pathlib import Path

_SWITCHES = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}


def _sysctl(name: str) -> str | None:
    try:
        return Path("/proc/sys", name.replace(".", "/")).read_text().strip()
    except OSError:
        return None


def explain(stderr: str, sysctl: Callable[[str], str | None] = _sysctl) -> str:
    cause = (stderr.strip().splitlines() or ["bwrap gave no reason"])[-1].rstrip(".")
    opening = f"The sandbox cannot start ({cause})."
    in_container = "In a container, use the security_opt lines of compose.yaml."
    if "mount proc" in cause:
        return f"{opening} The system hides part of /proc, so a new one cannot be mounted. {in_container}"
    if not any(sign in cause for sign in ("namespace", "uid map", "RTM_NEW", "not permitted")):
        return opening
    switches = list(_SWITCHES)
    likely = switches[0] if "RTM_NEW" in cause or "uid map" in cause else switches[-1]
    name = next((name for name, (off, _) in _SWITCHES.items() if sysctl(name) == off), likely)
    return (
        f"{opening} This system forbids the namespaces that it needs. To allow them, run:\n\n"
        f"    sudo sh -c 'echo {name}={_SWITCHES[name][1]} > /etc/sysctl.d/60-clawmini.conf && sysctl --system'\n\n"
        f"{in_container}"
    )
