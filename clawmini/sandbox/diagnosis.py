"""Why the sandbox did not start, and what would mend that."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from clawmini.sandbox import programs

_APPARMOR_SWITCH = "kernel.apparmor_restrict_unprivileged_userns"
_NAMESPACE_SWITCHES = {"kernel.unprivileged_userns_clone": "1", "user.max_user_namespaces": "15000"}
_VERDICTS = {
    "proc": "The system hides part of /proc, so a new one cannot be mounted.",
    "apparmor": "AppArmor withholds the rights that it needs in its namespaces.",
    "namespaces": "This system forbids the namespaces that it needs.",
}
_IN_CONTAINER = "In a container, use the security_opt lines of compose.yaml"


def _sysctl(name: str) -> str | None:
    try:
        return Path("/proc/sys", name.replace(".", "/")).read_text().strip()
    except OSError:
        return None


def _profile_command() -> str:
    """AppArmor attaches a profile to a real path, which it reads as a pattern."""
    program = os.path.realpath(programs.find(programs.BUBBLEWRAP) or "/usr/bin/bwrap")
    pattern = re.sub(r'[][\\"*?{}^]', r"\\\g<0>", program)
    profile = f'abi <abi/4.0>, profile clawmini-bwrap "{pattern}" flags=(unconfined) {{ userns, }}'
    file = "/etc/apparmor.d/clawmini-bwrap"
    return f"""sudo sh -c 'printf "%s\\n" "$0" > {file} && apparmor_parser -r {file}' {shlex.quote(profile)}"""


def explain(stderr: str, sysctl: Callable[[str], str | None] = _sysctl) -> str:
    """The first line says what is wrong, and any others how to mend it."""
    cause = (stderr.strip().splitlines() or ["bwrap gave no reason"])[-1].rstrip(".")
    opening = f"The sandbox cannot start ({cause})."
    if "mount proc" in cause:
        return f"{opening} {_VERDICTS['proc']}\n{_IN_CONTAINER}, and above all systempaths=unconfined."
    if not any(sign in cause for sign in ("namespace", "uid map", "RTM_NEW", "not permitted")):
        return opening
    switched_off = [name for name in _NAMESPACE_SWITCHES if sysctl(name) == "0"]
    # AppArmor lets the namespaces be made, and refuses what is then done in them.
    if "RTM_NEW" in cause or ("namespace" not in cause and sysctl(_APPARMOR_SWITCH) == "1"):
        return (
            f"{opening} {_VERDICTS['apparmor']}\n"
            "Give bwrap an AppArmor profile of its own, which leaves all other programs restricted:\n\n"
            f"    {_profile_command()}\n\n"
            f"Setting {_APPARMOR_SWITCH}=0 would do too, but weakens the whole machine.\n"
            "In a container, the profile belongs on the host, and scripts/compose-setup prints it."
        )
    name = (switched_off or list(_NAMESPACE_SWITCHES))[-1]
    setting = f"{name}={_NAMESPACE_SWITCHES[name]}"
    return (
        f"{opening} {_VERDICTS['namespaces']}\nTo allow them, run:\n\n"
        f"    sudo sh -c 'echo {setting} > /etc/sysctl.d/60-clawmini.conf && sysctl --system'\n\n"
        f"{_IN_CONTAINER}."
    )


def kind_of(explanation: str) -> str | None:
    """Which of the known failures an explanation is about."""
    return next((kind for kind, verdict in _VERDICTS.items() if verdict in explanation), None)
