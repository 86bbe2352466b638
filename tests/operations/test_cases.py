"""Failures that users of other assistants have met."""

import re
import shlex

import pytest

from clawmini.sandbox import diagnosis
from tests.operations.shared import examined, faults, stand_in

LOOPBACK = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"
NAMESPACES = "bwrap: Creating new namespace failed: No space left on device"
PROC = "bwrap: Can't mount proc on /newroot/proc: Operation not permitted"
UID_MAP = "bwrap: setting up uid map: Permission denied"


def failing_bwrap(installation, complaint):
    """It notes each call, so that a second try with fewer walls would show."""
    return stand_in(installation, "bwrap", f'echo "$*" >> "$0.calls"\necho {shlex.quote(complaint)} >&2\nexit 1')


def test_sandbox_start_up_with_the_loopback_error_names_apparmor_and_no_agent_starts(stopped):
    bwrap = failing_bwrap(stopped, LOOPBACK)

    found = examined(stopped, code=1)
    assert faults(found) == {"sandbox.apparmor"}
    fix = found["sandbox.apparmor"]["fix"]
    assert "AppArmor profile of its own" in fix
    (command,) = re.findall(r"^ +(sudo .*)", fix, re.MULTILINE)
    assert shlex.split(command)[-1].endswith(f'"{bwrap.resolve()}" flags=(unconfined) {{ userns, }}')

    refused = stopped.run("up", code=1).stderr
    assert command in refused
    assert refused.count("sudo") == 1
    stopped.run("messages", "send", "touch ran", code=1)
    assert not list(stopped.root.rglob("ran"))
    calls = bwrap.with_suffix(".calls").read_text().splitlines()
    assert {("--unshare-all" in call, "--share-net" in call) for call in calls} == {(True, False)}


def test_sandbox_start_up_tells_namespaces_from_proc_and_going_without_is_explicit_and_logged(claw):
    claw.reply("true")
    claw.down()
    failing_bwrap(claw, PROC)
    found = examined(claw, code=1)
    assert faults(found) == {"sandbox.proc"}
    assert "systempaths" in found["sandbox.proc"]["fix"]
    failing_bwrap(claw, NAMESPACES)
    assert faults(examined(claw, code=1)) == {"sandbox.namespaces"}
    assert "environments enable none" in claw.run("up", code=1).stderr
    assert "none" not in claw.workspace.settings_file.read_text(), "a failure changes no setting"

    claw.run("environments", "enable", "none")
    assert "No sandbox" in claw.run("up").stderr
    assert claw.reply("echo ran") == "ran"
    changes = [event["event"] for event in claw.events("SettingsChanged")]
    logged = [change for change in changes if change["file"].endswith("#environments")]
    assert logged[-1]["before"] not in ("", logged[-1]["after"])
    assert "No sandbox" in claw.run("logs").stdout
    assert examined(claw)["sandbox.unconfined", "main"]["level"] == "warning"


@pytest.mark.parametrize(
    ("complaint", "switches", "kind", "fix"),
    [
        (UID_MAP, {"kernel.apparmor_restrict_unprivileged_userns": "1"}, "apparmor", "apparmor_parser"),
        (UID_MAP, {}, "namespaces", "sysctl --system"),
        (NAMESPACES, {"kernel.apparmor_restrict_unprivileged_userns": "1"}, "namespaces", "max_user_namespaces=15000"),
        (NAMESPACES, {"kernel.unprivileged_userns_clone": "0"}, "namespaces", "unprivileged_userns_clone=1"),
        ("bwrap: execvp /bin/sh: Exec format error", {}, None, "Exec format error"),
    ],
)
def test_the_systems_switches_decide_an_unclear_failure(complaint, switches, kind, fix):
    explanation = diagnosis.explain(complaint, switches.get)
    assert (diagnosis.kind_of(explanation), fix in explanation) == (kind, True)
