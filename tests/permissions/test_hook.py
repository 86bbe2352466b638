"""The hook as a CLI runs it, from a real sandbox, with the user's answers."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys

import pytest

from clawmini.core import limits
from clawmini_cli import lite
from tests.chats.shared import SERVER_SECRET, Chat
from tests.support.processes import eventually, until_blocked

RULES = [
    {"command": "rm -rf", "action": "deny"},
    {"command": "echo", "action": "ask"},
    {"command": "touch", "action": "stage"},
    {"command": "git", "action": "stage"},
]
# A shell for what follows a "!", as a stand-in for a CLI, and else only a reader of outcomes.
AGENT = 'case "$CLAW_CLI_MESSAGE" in *!*) eval "${CLAW_CLI_MESSAGE#*!}";; *) cat >told;; esac'


@pytest.fixture
def chat(shared):
    shared.write(".clawmini/permissions.json", {"rules": RULES})
    return Chat(shared, AGENT)


def hook(command, cli="claude", tool="Bash", key="command", cwd=None, **more):
    call = json.dumps({"tool_name": tool, "tool_input": {key: command, **more}, "cwd": cwd})
    return f"printf %s {shlex.quote(call)} | clawmini-lite hook {cli} 2>&1; echo exit $?;"


def pending(chat):
    return [name for name, status in chat.state()["requests"].items() if status == "pending"]


def asked(chat, command, **fields):
    chat.queue("!" + hook(command, **fields))
    return eventually(lambda: pending(chat))[0]


def answered(chat, answer):
    chat.send(answer)
    chat.settle()
    return chat.said()[-1].strip()


def test_each_cli_is_denied_by_the_rule_and_only_that_is_logged(chat):
    calls = [
        hook("rm -rf x"),
        hook("rm -rf x", "gemini", "run_shell_command"),
        hook("rm -rf x", "opencode", "bash"),
        hook("rm -rf x", "pi", "bash"),
        hook(["bash", "-lc", "rm -rf x"], "codex", "shell"),
        hook("rm -rf x\n", "codex", "write_stdin", "chars"),
    ]
    said = chat.reply("!" + "".join([*calls, hook("ls"), hook("rm -rf x", tool="Write")]))
    assert re.findall(r"exit (\d)", said) == ["2"] * 6 + ["0"] * 2
    assert said.count("denied by the rule `rm -rf`") == 6
    decided = chat.claw.events("GuardDecided", chat.id)
    assert [(event["event"]["action"], event["event"]["rule"]) for event in decided] == [("deny", "rm -rf")] * 6


def test_odd_input_is_denied(chat):
    odd = [f"printf '{text}' | clawmini-lite hook claude; echo exit $?;" for text in ("", "[]", "{", r"\377")]
    odd += [hook(None), hook(7), hook("ls", cli="clod"), hook("ls", cli="--help"), hook("ls", cli="")]
    assert re.findall(r"exit (\d)", chat.reply("!" + "".join(odd))) == ["2"] * 9


@pytest.mark.parametrize("ending", ["no server", "hangs up", "nonsense", signal.SIGTERM, signal.SIGALRM])
def test_a_server_that_gives_no_yes_means_a_denial(tmp_path_factory, ending):
    path = tmp_path_factory.mktemp("hook") / "s"
    env = {"CLAW_API_URL": f"unix://{path}", "CLAW_API_TOKEN": "token"}
    with socket.socket(socket.AF_UNIX) as listener:
        if ending != "no server":
            listener.bind(str(path))
            listener.listen()
        command = [sys.executable, "-IS", lite.__file__, "hook", "claude"]
        process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        if ending != "no server":
            with listener.accept()[0] as connection:
                connection.recv(4096)
                if ending == "nonsense":
                    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n{}")
                elif ending != "hangs up":
                    until_blocked(process.pid)
                    os.kill(process.pid, ending)
                    process.wait()
        assert process.communicate()[1].startswith(b"Not run")
    assert process.returncode == 2


def test_the_hook_gives_up_after_the_card():
    assert limits.COMMAND_ANSWER_SECONDS < lite._HOOK_PATIENCE_SECONDS == limits.HOOK_SECONDS


def test_a_yes_holds_once_and_a_no_gives_its_reason(chat):
    request = asked(chat, f"echo one {SERVER_SECRET}")
    card = chat.claw.request(request)["card"]
    assert "echo one" in card
    assert SERVER_SECRET not in card
    assert answered(chat, f"/approve {request}") == "exit 0"
    said = answered(chat, f"/reject {asked(chat, f'echo one {SERVER_SECRET}')} not now")
    assert "not now" in said
    assert said.endswith("exit 2")


def test_a_grant_for_a_wrapped_command_covers_no_other_payload_and_yields_to_a_denial(chat):
    """The case "Approval: wrapper"."""
    granted = "sh -c 'echo one'"
    assert answered(chat, f"/approve {asked(chat, granted)} session") == "exit 0"
    assert chat.reply("!" + hook(granted)).strip() == "exit 0"
    assert "echo one" in chat.send("/grants")["reply"]
    for other, cwd in (("sh -c 'echo two'", None), ("env sh -c 'echo two'", None), (granted, "/tmp")):
        assert answered(chat, f"/reject {asked(chat, other, cwd=cwd)}").endswith("exit 2")
    chat.send("/permissions deny sh")
    assert "denied by the rule `sh`" in chat.reply("!" + hook(granted))


def test_a_denial_that_comes_during_the_wait_beats_the_yes(chat):
    request = asked(chat, "echo one")
    chat.send("/permissions deny echo")
    assert answered(chat, f"/approve {request}").endswith("exit 2")


def test_a_card_goes_when_its_hook_does(chat):
    call = json.dumps({"tool_name": "Bash", "tool_input": {"command": "echo one"}})
    wait = "until [ -e {} ]; do sleep 0.02; done".format
    chat.queue(f"!printf %s '{call}' | clawmini-lite hook claude & {wait('kill')}; kill $!; {wait('gate')}")
    request = eventually(lambda: pending(chat))[0]
    (chat.directory / "kill").touch()
    eventually(lambda: chat.claw.request(request)["status"] == "cancelled")
    chat.release()


def test_a_staged_command_runs_once_on_the_host_where_the_agent_stood(chat, tmp_path):
    (chat.directory / "sub").mkdir()
    command = f"touch 'here {{{{x}}}}'\npwd >>{tmp_path}/outside"
    call = hook(command, "opencode", "bash", cwd=str(chat.directory), workdir="sub")
    said = chat.reply("!" + call * 2)
    (request,) = pending(chat)
    assert said.count(f"request {request}") == said.count("exit 2") == 2
    assert chat.claw.request(request)["args"] == [command]
    assert not (tmp_path / "outside").exists()
    assert chat.claw.approve(request)["status"] == "succeeded"
    assert (tmp_path / "outside").read_text() == f"{chat.directory}/sub\n"
    assert (chat.directory / "sub" / "here {{x}}").exists()
    chat.settle()
    assert "Exit Code: 0" in (chat.directory / "told").read_text()


def test_a_staged_command_can_be_edited_and_runs_none_of_the_agents_git_hooks(chat):
    subprocess.run(["git", "init", "-q", chat.directory], check=True)
    chat.claw.write(chat.directory / ".git/hooks/pre-commit", "#!/bin/sh\n: >planted\n", mode=0o755)
    chat.reply("!" + hook("git status"))
    (request,) = pending(chat)
    refusal = chat.claw.api("POST", f"/api/requests/{request}/approve", {"args": ["git", "log"]}, 400)
    assert "one argument" in refusal["error"]
    edited = "git -c user.name=a -c user.email=a@example.com commit --allow-empty -m edited"
    assert "edited" in chat.claw.approve(request, args=[edited])["outcome"]["stdout"]
    assert not (chat.directory / "planted").exists()


def repository(path, *options):
    subprocess.run(["git", "init", "-q", *options, path], check=True)
    return lambda *setting: subprocess.run(["git", "-C", path, "config", *setting], check=True)


@pytest.mark.parametrize(
    ("command", "cwd", "layout"),
    [("git hello", "site/deep", []), ("cd site && git -C deep hello", ".", ["--separate-git-dir", "{}/store"])],
)
def test_a_staged_command_runs_only_with_the_git_settings_that_were_shown(chat, command, cwd, layout):
    configure = repository(chat.directory / "site", *(word.format(chat.directory) for word in layout))
    (chat.directory / "site/deep").mkdir()
    configure("alias.hello", "!echo shown")
    configure("remote.origin.url", "https://me:hunter2@example.com/site")
    chat.reply("!" + hook(command, cwd=cwd))
    (request,) = pending(chat)
    card = chat.claw.request(request)["card"]
    assert "│ \thello = !echo shown" in card
    assert "https://me:[secret]@example.com/site" in card

    configure("alias.hello", "!echo other")
    outcome = chat.claw.approve(request)["outcome"]
    assert "config has changed since the command was shown" in outcome["error"]
    assert not outcome["stdout"]
    chat.settle()
    chat.reply("!" + hook(command, cwd=cwd))
    assert chat.claw.approve(*pending(chat))["outcome"]["stdout"] == "other\n"


def test_git_settings_that_no_card_showed_are_not_obeyed(chat):
    assert "in your directory. Do not" in chat.reply("!" + hook("git status"))
    (request,) = pending(chat)
    repository(chat.directory / "other")
    assert "does not show" in chat.send(f"/edit {request} git -C other status")["reply"]
    configure = repository(chat.directory)
    assert ".git/config has changed" in chat.claw.approve(request)["outcome"]["error"]
    chat.settle()
    configure("include.path", "more")
    assert "includes other files" in chat.reply("!" + hook("git status"))
    assert not pending(chat)


def test_a_denial_that_comes_after_staging_beats_the_yes(chat):
    chat.reply("!" + hook("touch late"))
    (request,) = pending(chat)
    assert "denied by the rule `rm -rf`" in chat.send(f"/edit {request} rm -rf x")["reply"]
    chat.send("/permissions deny touch")
    assert "denied by the rule `touch`" in chat.claw.approve(request)["outcome"]["error"]
    assert not (chat.directory / "late").exists()


def test_a_message_runs_another_command_just_as_it_was_typed_and_once(chat):
    chat.claw.write(".clawmini/commands/usr.md", "expanded")
    chat.reply("!" + hook("touch first"))
    (request,) = pending(chat)
    assert f"/edit {request} COMMAND" in chat.claw.request(request)["card"]
    assert "Usage" in chat.send(f"/edit {request}")["reply"]
    assert "configured secret" in chat.send(f"/edit {request} echo {SERVER_SECRET}")["reply"]
    chat.send(f"/edit {request.lower()} echo /usr >>second\necho 'a  b' >>second")
    eventually(lambda: chat.claw.request(request)["status"] == "succeeded")
    assert "already approved" in chat.send(f"/edit {request} touch first")["reply"]
    assert (chat.directory / "second").read_text() == "/usr\na  b\n"
    assert not (chat.directory / "first").exists()


def test_nothing_is_staged_outside_the_agents_directory_or_asked_in_ask_mode(chat):
    assert "could not be asked" in chat.reply("!" + hook("touch x", cwd="/etc"))
    chat.send("/ask on")
    assert chat.reply("!" + hook("touch x") + hook("echo one")).count("exit 2") == 2
    assert not chat.state()["requests"]


def test_a_card_that_nobody_answers_denies_the_command(stopped):
    stopped.serve_with_clock()
    chat = Chat(stopped, AGENT)
    asked(chat, "git rebase main")
    stopped.advance_clock(limits.COMMAND_ANSWER_SECONDS + 1)
    chat.settle()
    assert re.search(r"expired.*\nexit 2", chat.said()[-1])
