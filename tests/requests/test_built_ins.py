"""run-host, manage-policies and the example promote-file."""

import json
import shlex


def entries(desk, section="policies"):
    return json.loads(desk.claw.workspace.policies_file.read_text())[section]


def manage(desk, words, file="", status="succeeded"):
    outcome = desk.run(f"manage-policies {file and f'--file s={file}'} -- {words}")
    assert outcome["status"] == status, outcome["message"]
    assert "Traceback" not in outcome["stderr"]
    return outcome["stdout"] + outcome["stderr"]


def test_run_host(desk):
    request_id = desk.ask("run-host -- --command 'echo out | tr a-z A-Z; exit 7'")
    desk.outcome(request_id)
    parts = [f"Request {request_id} approved.", "<stdout>\nOUT\n</stdout>", "<stderr></stderr>", "Exit Code: 7"]
    assert desk.told(request_id) == ["\n\n".join(parts)]
    assert desk.run("run-host --command='echo attached'")["stdout"] == "attached\n"
    assert desk.run("run-host echo")["exitCode"] == 2
    assert "--command TEXT" in desk.sh("clawmini-lite request run-host --help")


def test_manage_policies_adds_updates_and_removes(desk):
    scripts = desk.claw.workspace.policy_scripts
    page = desk.sh("clawmini-lite request manage-policies --help")
    assert all(word in page for word in ("--name", "--script-file", "dangerously-allow-help", "--disable-builtin"))
    assert page.count("sage:") == 1

    command = shlex.quote("echo 'a b' $HOME")
    manage(desk, f"add --name hi --description Hi --command {command} --dangerously-auto-approve")
    assert entries(desk)["hi"] == {
        "description": "Hi",
        "autoApprove": True,
        "command": "echo",
        "args": ["a b", "$HOME"],
    }
    assert desk.sh("clawmini-lite request hi") == "a b $HOME"

    desk.write("script", '#!/bin/sh\necho script "$@"\n')
    switches = "--no-dangerously-auto-approve --dangerously-allow-help"
    manage(desk, f"update --name hi --script-file {{{{s}}}} {switches}", file="script")
    assert (scripts / "hi.sh").stat().st_mode & 0o777 == 0o755
    assert desk.sh("clawmini-lite request hi --help") == "script --help"
    assert desk.run("hi")["stdout"] == "script\n"

    manage(desk, "update --name hi --command true --description New --no-dangerously-allow-help")
    assert entries(desk)["hi"] == {"description": "New", "autoApprove": False, "allowHelp": False, "command": "true"}
    assert not (scripts / "hi.sh").exists()

    manage(desk, "remove --name hi")
    manage(desk, "remove --name run-host --disable-builtin")
    assert (entries(desk)["run-host"], "hi" in entries(desk)) == (False, False)
    assert "no policy" in desk.refused("clawmini-lite request run-host")
    manage(desk, "remove --name run-host")
    assert "- run-host" in desk.sh("clawmini-lite requests list")


def test_manage_policies_changes_nothing_when_it_refuses(desk):
    taken = desk.claw.write(".clawmini/policy-scripts/taken.sh", "#!/bin/sh\necho mine\n", 0o755)
    desk.policy(taken)
    desk.write("script", "#!/bin/sh\n", 0o755)
    before = entries(desk)
    add = "add --description x --name"
    cases = {
        f"{add} Bad --command true": "lower-case",
        f"{add} run-host --command true": "in use",
        f"{add} new": "--command --script-file",
        f'{add} new --command "\'"': "not closed",
        f"{add} new --script-file script": "not shown",
        f"{add} taken --script-file {{{{s}}}}": "already",
        f"{add} new --command ./{desk.name}/script --dangerously-auto-approve": "agent can write",
        "update --name run-host --description x": "defines no policy",
        "update --name promote-file": "Say what to change",
        "remove --name promote-file --disable-builtin": "not a built-in",
    }
    for words, complaint in cases.items():
        assert complaint in manage(desk, words, file="script", status="failed")
    assert (entries(desk), taken.read_text()) == (before, "#!/bin/sh\necho mine\n")


def test_manage_policies_edits_the_draft_shape_and_loses_no_change_made_at_the_same_time(desk):
    draft = {"execute": {"environment": "sandbox", "command": "true"}}
    desk.claw.write(".clawmini/policies.json", {"policies": {}, "actions": {"one": draft, "two": draft}})
    changes = ["update --name one --command 'echo a'", "remove --name two", "add --name c --description c --command c"]
    for request_id in [desk.ask(f"manage-policies -- {words}") for words in changes]:
        desk.claw.approve(request_id, wait=False)
    desk.claw.settle(desk.name)
    assert entries(desk, "actions") == {"one": {"execute": {"environment": "sandbox", "command": ["echo", "a"]}}}
    assert list(entries(desk)) == ["c"]


def test_promote_file_copies_only_what_was_shown_and_overwrites_nothing(desk):
    folder = desk.claw.root / "shared"
    for content in ("first", "second"):
        desk.write("report.txt", content)
        request_id = desk.ask("promote-file --file f=report.txt -- {{f}}")
        desk.write("report.txt", "swapped")
        desk.outcome(request_id)
    desk.run("promote-file --file f=report.txt -- {{f}} 'a name'")
    for words in ("report.txt", "{{f}} ../out", "{{f}}/../x", "{{f}}-absent report.txt", ""):
        assert desk.run(f"promote-file --file f=report.txt -- {words}")["exitCode"] == 2
    found = {path.name: path.read_text() for path in folder.iterdir()}
    assert found == {"report.txt": "second", "report.txt.1": "first", "a name": "swapped"}
    assert not any((desk.claw.workspace.staging / "pinned").iterdir())
