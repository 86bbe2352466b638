"""The `clawmini` command: flags, output and exit codes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import click

import clawmini
from clawmini.core import limits
from clawmini_cli.main import cli
from tests.chats.shared import Chat
from tests.support.installation import CLAWMINI
from tests.support.processes import eventually


def test_bad_usage_exits_1_with_the_reason(empty):
    assert empty.run("--version").stdout.strip() == clawmini.__version__
    for arguments, cause in {
        "nonsense": "No such command",
        "messages send": "Missing argument",
        "messages send hello": "clawmini init",
        "init --agent-template shell": "needs --agent",
        "init --agent a/b": "not a valid agent id",
        "init --agent a --agent-template shel": "shell",
        "init --environment cladding": "not supported",
    }.items():
        done = empty.run(*arguments.split(), code=1)
        assert (done.stdout, cause in done.stderr) == ("", True), done.stderr
    assert not list(empty.root.iterdir())


def test_init_once_and_the_commands_that_need_no_server(empty):
    empty.run("init", "--agent", "first", "--agent-template", "shell")
    assert "already" in empty.run("init").stdout
    assert empty.run("agents", "list").stdout == "- first\n"
    for arguments in ("add b", "add b", "set-default b"):
        empty.run("chats", *arguments.split())
    assert empty.run("chats", "list", cwd=empty.root / "first").stdout == "- b *\n- first\n"
    empty.run("chats", "delete", "b")
    empty.run("chats", "delete", "b")
    assert empty.run("chats", "list").stdout == "- default *\n- first\n"
    assert "not a valid chat id" in empty.run("chats", "delete", "..", code=1).stderr
    assert "no logs" in empty.run("logs", code=1).stderr
    assert "not running" in empty.run("down").stdout
    (empty.workspace.policy_scripts / "run-host").unlink()
    assert "write  .clawmini/policy-scripts/run-host" in empty.run("up", "--dry-run").stdout
    assert not (empty.workspace.policy_scripts / "run-host").exists()
    empty.run("policies", "add", "manage-policies")
    assert "not a built-in" in empty.run("policies", "add", "other", code=1).stderr
    assert empty.server_pids() == []


def test_agents_are_added_updated_and_deleted(stopped):
    def settings():
        return json.loads(stopped.workspace.agent_file("bob").read_text())

    stopped.run("agents", "add", "bob", "-t", "shell", "-d", "work/bob", "-e", "A=1", "B=x=y")
    stopped.run("agents", "update", "bob", "--env", "A=2")
    assert settings() == {"extends": "shell", "env": {"A": "2", "B": "x=y"}, "directory": "work/bob"}
    stopped.write("plain", "a file")
    for arguments, cause in {
        "add bob": "exists already",
        "add eve -d ../out": "outside the workspace",
        "add eve -d work": "contains the agent 'bob'",
        "add eve -d plain/sub": "not a directory",
        "add eve -e A": "NAME=VALUE",
        "update bob -d .": "contains the settings",
        "update bob -e 1=1": "cannot be a variable",
        "update eve": "no settings file",
        "delete eve": "no settings file",
    }.items():
        assert cause in stopped.run("agents", *arguments.split(), code=1).stderr
    assert [agent["directory"] for agent in stopped.json("agents", "list")] == ["work/bob", "main"]
    home = stopped.write(".clawmini/homes/bob/locked/note", "private").parents[1]
    (home / "locked").chmod(0o500)
    stopped.run("agents", "delete", "bob")
    assert not home.exists()
    assert (stopped.root / "work/bob/hello.txt").exists()
    assert (stopped.workspace.chats / "bob").is_dir()


def test_a_templates_files_are_seeded_once_or_tracked(stopped):
    template = ".clawmini/templates/mine"
    stopped.write(f"{template}/settings.json", {"commands": {"new": "cat"}, "directory": "dropped"})
    stopped.write(f"{template}/template.json", {"files": {"rules/": "track", "rules/seed": "seed-once"}})
    names = ("memory", "rules/edited", "rules/gone", "rules/same", "rules/seed")
    for name in names:
        stopped.write(f"{template}/{name}", "1")
    stopped.run("agents", "add", "bob", "-t", "mine")
    for name in names:
        stopped.write(f"{template}/{name}", "2")
    edited = stopped.write("bob/rules/edited", "mine")
    for name in ("memory", "rules/gone"):
        (stopped.root / "bob" / name).unlink()

    plan = stopped.json("agents", "refresh", "bob", "--dry-run")
    assert [step["action"] for step in plan if "skills/" not in step["path"]] == [
        "keep",
        "skip",
        "write",
        "update",
        "keep",
    ]
    assert "--accept" in stopped.run("agents", "refresh", "bob").stderr
    assert [(stopped.root / "bob" / name).read_text() for name in names[1:]] == ["mine", "2", "2", "1"]
    stopped.run("agents", "refresh", "bob", "--accept")
    assert edited.read_text() == "2"
    assert not (stopped.root / "bob/memory").exists()

    clash = stopped.write("eve/memory", "there first")
    stopped.run("agents", "add", "eve", "-t", "mine", "--fork", "--force")
    assert clash.read_text() == "2"
    assert json.loads(stopped.workspace.agent_file("eve").read_text()) == {"commands": {"new": "cat"}}


def test_export_lite_writes_a_program(empty):
    empty.run("export-lite")
    empty.run("export-lite", "-o", "bin/lite")
    printed = empty.run("export-lite", "--stdout").stdout
    for path in (empty.root / "clawmini-lite.js", empty.root / "bin/lite"):
        assert (path.read_text(), os.access(path, os.X_OK)) == (printed, True)


def test_the_flags_of_send(shared):
    chat = Chat(shared, "cat")

    def send(*arguments, **options):
        return shared.run("messages", "send", "-c", "made-by-send", *arguments, **options)

    assert send("-a", chat.id, "-s", "side", "--", "-dash").stdout == "-dash\n"
    assert send("-", stdin="from\nstdin é\n").stdout == "from\nstdin é\n"
    assert json.loads(send("--no-wait", "--json", "--idempotency-key", "k", "a").stdout)["status"] == "queued"
    assert send("--idempotency-key", "k", "a").stdout == "a\n"
    lines = shared.transcript("made-by-send", "command")
    assert [(line["cwd"], line["sessionId"]) for line in lines] == [
        (str(chat.directory), session) for session in ("side", "default", "default")
    ]
    assert "no agent" in send("-a", "nobody", "a", code=1).stderr
    assert "1 MiB" in send("-", stdin="x" * (limits.MESSAGE_BYTES + 1), code=1).stderr
    assert "not a valid chat id" in send("-c", "{x}", "a", code=1).stderr


def test_send_imports_no_server_code(shared):
    command = [sys.executable, "-X", "importtime", CLAWMINI, "messages", "send", "true"]
    done = subprocess.run(command, cwd=shared.root, env=shared.env, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "clawmini_cli.client" in imported
    assert not imported & {"asyncio", "aiohttp", "redis", "msgspec", "structlog", "rich", "http.client"}


def test_tail_tags_each_line(shared):
    chat = Chat(shared, "clawmini-lite tool search {} >/dev/null; echo quietly >&2; cat")

    def tail(*arguments, **options):
        return shared.run("messages", "tail", "-c", chat.id, *arguments, **options)

    assert "no messages" in tail().stdout
    chat.reply("hi")
    assert tail().stdout == "[USER] hi\n[TOOL] search\n[LOG] hi\n[AGENT] hi\n"
    assert tail("-n", 1).stdout == "[AGENT] hi\n"
    assert list(map(json.loads, tail("-n", 0, "--json").stdout.splitlines())) == chat.lines()
    silent = Chat(shared, "echo quietly >&2")
    silent.reply("hi")
    assert tail("-c", silent.id).stderr == "[STDERR] quietly\n"
    assert "no chat" in tail("-c", "unknown", code=1).stderr


def test_a_server_starts_on_demand_and_its_logs_can_be_followed(stopped):
    assert stopped.run("messages", "tail", "--json").stdout == ""
    assert "already" in stopped.run("up").stdout
    assert "running already" in stopped.run("serve", code=1).stderr
    assert [(chat["id"], chat["isDefault"]) for chat in stopped.json("chats", "list")] == [("main", True)]
    assert re.fullmatch(r"\[daemon\] .*\n", stopped.run("logs", "-s", "daemon", "-n", 1).stdout)
    assert "There is no log" in stopped.run("logs", "-s", "other", code=1).stderr
    log = stopped.write(".clawmini/logs/extra.log", "first\n")
    stopped.spawn(CLAWMINI, "logs", "-f", "-s", "extra")
    followed = stopped.root / ".output-0"
    eventually(followed.read_text)
    log.rename(log.with_suffix(".log.1"))
    log.write_text("rotated\n")
    eventually(lambda: followed.read_text() == "[extra] first\n[extra] rotated\n")


def test_bash_completes_commands_chats_and_request_ids(shared):
    def offered(*words):
        script = """eval "$(clawmini completion bash)"; COMP_WORDS=(clawmini "$@"); COMP_CWORD=$#
            _clawmini_completion clawmini; echo "${COMPREPLY[@]}" """
        env = {**shared.env, "PATH": f"{Path(CLAWMINI).parent}:{shared.env['PATH']}"}
        command = ["bash", "-c", script, "bash", *words]
        done = subprocess.run(command, cwd=shared.root, env=env, capture_output=True, text=True, check=True)
        assert done.stderr == ""
        return done.stdout.split()

    request_id = shared.ask("promote-file --file f=hello.txt -- {{f}}")
    assert offered("mes") == ["messages"]
    assert offered("messages", "send", "--chat", "mai") == ["main"]
    assert offered("requests", "approve", "") == [request_id]
    assert offered("web", "") == ["revoke", "sessions"]
    for shell in ("zsh", "fish"):
        assert "_CLAWMINI_COMPLETE" in shared.run("completion", shell).stdout


def test_every_listing_takes_json():
    context = click.Context(cli)
    for name in cli.list_commands(context):
        command = cli.get_command(context, name)
        for word, leaf in getattr(command, "commands", {"": command}).items():
            flags = [flag for parameter in leaf.params for flag in parameter.opts]
            assert "--json" in flags or word not in ("list", "tail", "log", "show")


def test_no_list_of_commands_cuts_a_summary_short():
    root = click.Context(cli, info_name="clawmini", terminal_width=80)
    groups = [
        cli,
        *(it for name in cli.list_commands(root) if isinstance(it := cli.get_command(root, name), click.Group)),
    ]
    lists = [group.get_help(click.Context(group, parent=root)).partition("Commands:")[2] for group in groups]

    assert "Stop clawmini and its private Redis" in lists[0]
    assert [text for text in lists if "..." in text] == []
