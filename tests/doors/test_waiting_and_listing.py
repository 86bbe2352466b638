"""A send that has to wait, and the commands that list or guard the settings."""

import json
import re
import subprocess

from tests.support.installation import CLAWMINI
from tests.support.processes import eventually

ASKING = "clawmini-lite reply early; clawmini-lite request promote-file --wait --file f=hello.txt -- {{f}}; echo late"


def send(claw, folder, *arguments):
    folder.mkdir()
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        command = [CLAWMINI, "messages", "send", *arguments]
        process = subprocess.Popen(command, cwd=claw.root, env=claw.env, stdout=out, stderr=err)
    return process, (folder / "out").read_text, (folder / "err").read_text


def card_in(read):
    return eventually(lambda: re.search(r"Request (\w{6}): ", read()))[1]


def test_cards_and_replies_are_printed_as_they_come_and_once(claw, tmp_path):
    process, out, err = send(claw, tmp_path / "plain", ASKING)
    request_id = card_in(err)
    eventually(lambda: out() == "early\n")
    queued, queued_out, queued_err = send(claw, tmp_path / "queued", "echo next")
    assert card_in(queued_err) == request_id
    claw.approve(request_id)
    assert (process.wait(30), queued.wait(30)) == (0, 0)
    assert (out().count("early"), out().endswith("late\n"), queued_out()) == (1, True, "next\n")
    assert err().count(f"Request {request_id}: ") == 1

    process, out, err = send(claw, tmp_path / "json", "--json", ASKING)
    claw.approve(card_in(err))
    assert process.wait(30) == 0
    assert json.loads(out())["messages"][0]["content"] == "early"

    claw.write("note.txt", "x")
    assert claw.run("messages", "send", "echo after", "-f", "note.txt").stdout.endswith("/note.txt\nafter\n")


def test_no_agent_gets_the_folder_of_approved_copies(stopped):
    for arguments in ("add shared", "add other -d shared", "update main -d shared"):
        assert "promote-file puts approved copies" in stopped.run("agents", *arguments.split(), code=1).stderr
    assert stopped.run("agents", "list").stdout == "- main\n"
    stopped.run("agents", "add", "shared", "-d", "elsewhere")
    stopped.workspace.policies_file.write_text("{}")
    stopped.run("agents", "update", "shared", "-d", "shared")


def test_policies_and_environments_are_listed(stopped):
    assert "- promote-file (asks first, for default, main): Copy" in stopped.run("policies", "list").stdout
    names = [policy["name"] for policy in json.loads(stopped.run("policies", "list", "--json").stdout)]
    assert names == ["manage-policies", "promote-file", "run-host"]
    stopped.run("environments", "enable", "none", "-p", "./main")
    assert json.loads(stopped.run("environments", "list", "--json").stdout) == [
        {"path": "./", "name": "bubblewrap", "agents": ["default"]},
        {"path": "./main", "name": "none", "agents": ["main"]},
    ]
    assert "mapped: ./, ./main" in stopped.run("environments", "disable", "-p", "main").stdout
    assert "- ./main: none (agents: main)" in stopped.run("environments", "list").stdout
