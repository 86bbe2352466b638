"""What a policy runs, where, and when without asking."""

import json
import shutil

import pytest

from clawmini.service.approvals.interpreters import script_positions
from tests.requests.bench import Desk


def test_both_shapes_run_on_the_host_or_in_the_sandbox(desk):
    look = 'pwd; test -e "$0" && echo host || echo sandbox; cat "$1"'
    words = ["sh", "-c", look, str(desk.claw.workspace.settings_file)]
    places = ("host", "sandbox")
    file = {
        "policies": {f"plain-{at}": {"command": "sh", "args": words[1:], "environment": at} for at in places},
        "actions": {f"draft-{at}": {"execute": {"environment": at, "command": words}} for at in places},
    }
    file["actions"]["text"] = {"execute": {"environment": "host", "command": "printf '[%s]' 'a b'"}}
    desk.claw.write(".clawmini/policies.json", file)
    desk.write("deep/note", "pinned")
    for name in ("plain-host", "plain-sandbox", "draft-host", "draft-sandbox"):
        outcome = desk.run(f"{name} --file n=deep/note -- {{{{n}}}}", before="cd deep")
        assert outcome["stdout"].split("\n") == [str(desk.directory / "deep"), name.partition("-")[2], "pinned"]
    assert desk.run("text -- '$HOME; {{unknown}}' '' --help")["stdout"] == "[a b][$HOME; {{unknown}}][][--help]"


def test_the_definition_is_pinned_and_a_removed_policy_does_not_run(desk):
    policy = desk.policy("echo", "before")
    changed, removed = desk.ask(policy), desk.ask(policy)
    desk.claw.add_policy(policy, "echo", "after")
    assert desk.outcome(changed)["stdout"] == "before\n"
    desk.claw.write(".clawmini/policies.json", {"policies": {}})
    assert "no longer exists" in desk.notice(f"/approve {removed}")
    assert desk.status(removed) == "pending"


def test_unasked_runs_start_in_an_empty_directory_unless_it_is_trusted(desk):
    desk.write("planted", "")
    look = ("sh", "-c", 'echo "[$(ls)] $0"; echo oops >&2; exit 3')
    unasked, helpful = desk.policy(*look, autoApprove=True), desk.policy(*look, allowHelp=True)
    trusting = desk.policy(*look, autoApprove=True, trustDirectory=True)
    assert desk.sh(f"clawmini-lite request {unasked} word 2>/dev/null; echo $?") == "[] word\n3"
    assert desk.sh(f"clawmini-lite request {unasked} 2>&1 >/dev/null; :") == "oops"
    assert desk.sh(f"clawmini-lite request {helpful} ignored --help 2>/dev/null; echo $?") == "[] --help\n3"
    assert desk.sh(f"clawmini-lite request {trusting} word 2>/dev/null; :") == "[planted] word"
    assert "does not allow --help" in desk.refused(f"clawmini-lite request {unasked} --help")
    assert len(desk.said()) == 5
    assert desk.cards() == []
    assert desk.status(desk.ask(f"{helpful} -- --help")) == "pending"


@pytest.mark.parametrize("switch", ["autoApprove", "allowHelp"])
def test_what_an_agent_can_write_never_runs_unasked(desk, switch):
    claw, ran = desk.claw, desk.claw.root / f"ran-{switch}"
    script = desk.write("job", f'#!/bin/sh\ntouch "{ran}"\n', 0o755)
    desk.write("job.sh", script.read_text(), 0o755)
    link = claw.root / "bin" / f"link-{switch}"
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(script)
    through_first_line = claw.write(f"bin/first-{switch}", f"#!/usr/bin/env -S '{script}'\n", 0o755)
    good = claw.workspace.policies_file.read_text()
    for command in (
        [script],
        [link],
        [link.name],
        [through_first_line],
        ["sh", script],
        ["sh", link],
        ["sh", "job"],
        ["sh", "-e", "job"],
        ["env", "./job"],
        ["xargs", "sh", "job.sh"],
    ):
        policy = desk.policy(*command, trustDirectory=True, **{switch: True})
        said = desk.refused(f"clawmini-lite request {policy} {'--help' if switch == 'allowHelp' else ''}")
        complaints = said + str(claw.api("GET", "/api/status"))
        assert "agent can write" in complaints, command
        claw.write(claw.workspace.policies_file, good)
    assert not ran.exists()


def test_the_path_never_leads_to_an_agents_program(desk):
    claw = desk.claw
    claw.write("main/bin/uname", "#!/bin/sh\necho planted\n", 0o755)
    assert desk.run(desk.policy("uname"))["stdout"] == "Linux\n"
    assert desk.run("run-host -- --command uname")["stdout"] == "Linux\n"

    (claw.root / "bin").mkdir(exist_ok=True)
    (claw.root / "bin/linked").symlink_to(desk.directory / "binary")
    policy = desk.policy("linked")
    before_it_exists = desk.ask(policy)
    shutil.copy("/bin/true", desk.directory / "binary")
    assert "agent can write" in desk.outcome(before_it_exists)["error"]
    assert "agent can write" in desk.refused(f"clawmini-lite request {policy}")


def test_a_script_must_be_there_to_pin_and_be_the_agents_own(desk):
    shell, other = desk.policy("sh"), Desk(desk.claw)
    other.write("private", "echo private")
    assert "does not exist" in desk.refused(f"clawmini-lite request {shell} -- -x later.sh")
    for path in ("../.clawmini/settings.json", other.directory / "private"):
        assert "outside the agent's directory" in desk.refused(f"clawmini-lite request {shell} '{path}'")
    assert "does not exist" in desk.refused(f"clawmini-lite request {desk.policy('./absent')}")
    assert "not on the server's PATH" in desk.run(desk.policy("absent-program"))["error"]


def test_a_file_that_is_only_named_like_a_script_is_data(desk):
    desk.write("new", "new")
    policy = desk.policy("cp", "{{f}}", "app.py")
    for _ in ("absent", "present"):
        assert desk.run(f"{policy} -f f=new")["status"] == "succeeded"
        assert (desk.directory / "app.py").read_text() == "new"
        desk.write("app.py", "old")


@pytest.mark.parametrize(
    ("line", "scripts"),
    [
        ("bash -euo pipefail a b", "a"),
        ("bash -ec text a", ""),
        ("sh -- -a", "-a"),
        ("sh - a", ""),
        ("/usr/bin/python3.12 -W ignore -Xdev -u a b", "a"),
        ("python -Wignore::DeprecationWarning a", "a"),
        ("python -Im pip a", ""),
        ("node -r first a", "a"),
        ("perl -ne text a", ""),
        ("sudo -u bob env A=b/c timeout -s KILL 5s sh a", "a"),
        ("uv run --with rich a.py b.py", "a.py"),
        ("nice -n 5 ./sh a", "./sh a"),
        ("sudo cp a.sh b/c", ""),
        ("git add a.py", ""),
        ("env", ""),
    ],
)
def test_scripts_are_found_behind_options_and_wrappers(line, scripts):
    words = line.split()
    assert [words[at] for at in script_positions(words)] == scripts.split()


def test_a_configured_secret_is_never_pinned(shared):
    desk, secret = Desk(shared, env={"DEPLOY_TOKEN": True}), shared.env["DEPLOY_TOKEN"]
    echo = desk.policy("echo")
    desk.write("holds", secret)
    desk.write(secret, "")
    for arguments in (f"{echo} $DEPLOY_TOKEN", f"{echo} -f f=holds", f"{echo} -f f=$DEPLOY_TOKEN"):
        assert "configured secret" in desk.refused(f"clawmini-lite request {arguments}")
    assert "configured secret" in desk.refused(f"clawmini-lite request {desk.policy('echo', secret)}")
    assert "configured secret" in shared.run("requests", "approve", desk.ask(echo), "--arg", secret, code=1).stderr
    assert secret not in json.dumps(shared.events(chat=desk.name))


def test_a_timeout_kills_the_action(desk):
    outcome = desk.run(desk.policy("sleep", "1000", timeout="1s"))
    assert outcome["status"] == "failed"
    assert "timed out after 1 s" in desk.told(outcome["id"])[0]


def test_an_unconfined_agent_whose_directory_is_a_link_can_ask(unconfined):
    (unconfined.root / "real").mkdir()
    (unconfined.root / "linked").symlink_to("real")
    desk = Desk(unconfined, directory="linked")
    assert desk.run(desk.policy("pwd"))["stdout"] == f"{unconfined.root}/real\n"
