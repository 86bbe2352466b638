"""Environments of the user's own: a prefix, its placeholders, and hooks."""

import fcntl
import json
import os

import pytest

from clawmini.config import documents
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused
from clawmini.service.admin import environment_admin
from tests.chats.shared import Chat


def define(claw, name, **keys):
    return claw.write(f".clawmini/environments/{name}/env.json", keys).parent


def chat_in(claw, environment, command=None, **keys):
    chat = Chat(claw, command, **keys)
    mappings = json.loads(claw.workspace.settings_file.read_text())["environments"]
    claw.configure(environments={**mappings, chat.id: environment})
    return chat


@pytest.mark.parametrize("prefix", ["env WHERE=inside {COMMAND}", "env WHERE=inside"])
def test_the_whole_command_runs_behind_the_prefix(shared, prefix):
    define(shared, "bare", prefix=prefix)
    chat = chat_in(shared, "bare", "echo $WHERE; true && echo 'it is' | sed \"s/$/ $WHERE/\"; echo ${SERVER_COLOUR-no}")
    assert chat.reply("a") == "inside\nit is inside\nno"


def test_a_quoted_command_is_spliced_with_a_warning_and_an_extractor_stays_inside(stopped):
    define(stopped, "quoted", prefix="env WHERE=inside sh -c '{COMMAND}'")
    commands = {"new": "echo $WHERE", "getMessageContent": "cat; echo 'a; b' $WHERE"}
    sent = stopped.run("messages", "send", "-c", chat_in(stopped, "quoted", commands=commands).id, "a")
    assert sent.stdout == "inside\na; b inside\n"
    assert "stands inside quotes" in sent.stderr


def test_placeholders_and_variables_of_an_environment_and_its_parent(shared):
    parent = define(shared, "parent", envFormat="-e{key}", env={"FLAG": True, "GONE": False, "A": "parent"})
    (parent / "wrap").write_text('printf "%s\\n" "$@" > words; while [ "$1" != -- ]; do shift; done; shift; exec "$@"')
    prefix = 'sh {ENV_DIR}/wrap {WORKSPACE_DIR} "{AGENT_DIR}" {HOME_DIR} {ENV_DIR} {ENV_ARGS} -- {COMMAND}'
    own = define(shared, "child", extends="parent", prefix=prefix, env={"A": "{WORKSPACE_DIR}/a", "PATH": "{PATH}:/x"})
    command = 'clawmini-lite reply hi >/dev/null; echo "$FLAG ${GONE-unset} $A ${PATH##*:}"'
    chat = chat_in(shared, "child", command, env={"A": "agent", "GONE": "agent", "OWN": "1"})
    assert chat.reply("a") == f"true unset {chat.directory}/a /x"
    assert chat.said()[0] == "hi"
    words = (chat.directory / "words").read_text().splitlines()
    assert words[:4] == [str(chat.directory), str(chat.directory), shared.env["HOME"], str(own)]
    assert {"-eOWN", "-eFLAG", "-eCLAW_CLI_MESSAGE", "-eCLAW_API_TOKEN"} <= set(words)
    assert "-eGONE" not in words


def test_an_environment_without_a_prefix_is_still_the_sandbox(shared):
    define(shared, "extra", env={"A": "1"})
    assert chat_in(shared, "extra", "echo $A $HOME").reply("a") == "1 /home/agent"


def test_hooks_run_in_the_mapped_directory_and_the_client_is_exported(stopped):
    hooks = {name: f'echo "{name} $ENV_DIR" >> hooks' for name in ("init", "up", "down")}
    own = define(stopped, "box", prefix="env", exportLiteTo=".local/bin", **hooks)
    stopped.run("environments", "enable", "box", "--path", "area")
    stopped.run("up")
    assert os.access(stopped.root / "area/.local/bin/clawmini-lite.js", os.X_OK)
    stopped.run("down")
    assert (stopped.root / "area/hooks").read_text().splitlines() == [f"{name} {own}" for name in hooks]


def test_a_failed_hook_stops_what_it_was_for_and_shows_no_secret(stopped):
    before = stopped.workspace.settings_file.read_text()
    define(stopped, "box", prefix="env", init="echo no engine >&2; exit 2")
    assert "no engine" in stopped.run("environments", "enable", "box", code=1).stderr
    assert stopped.workspace.settings_file.read_text() == before
    define(stopped, "box", prefix="env", up="echo refused $ENGINE_TOKEN; exit 2")
    stopped.run("environments", "enable", "box")
    assert "refused [secret]" in stopped.run("up", env={"ENGINE_TOKEN": "0123456789"}, code=1).stderr
    assert stopped.server_pids() == []


@pytest.mark.parametrize("before", [{}, {"environments": {}}, {"environments": {"area/": "none"}}])
def test_settings_can_change_during_an_init_hook_and_its_failure_undoes_only_its_own(tmp_path, monkeypatch, before):
    workspace = Workspace(tmp_path)
    documents.edit(workspace.environments / "box/env.json", {("prefix",): "env"})
    workspace.settings_file.write_text(json.dumps(before))

    def hook(*_):
        folder = os.open(workspace.folder, os.O_RDONLY)
        fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)  # That raises while the settings are locked.
        fcntl.flock(folder, fcntl.LOCK_UN)
        os.close(folder)
        documents.edit(workspace.settings_file, {("timezone",): "UTC"})
        raise Refused("no engine")

    monkeypatch.setattr(environment_admin, "run_hook", hook)
    with pytest.raises(Refused, match="no engine"):
        environment_admin.enable(workspace, "box", "area", fork=False)

    assert json.loads(workspace.settings_file.read_text()) == {**before, "timezone": "UTC"}


def test_enable_and_disable_never_leave_an_agent_unconfined_by_accident(stopped):
    for arguments, cause in {
        ("cladding",): "not supported",
        ("bublewrap",): "bubblewrap",
        ("none", "-p", "../elsewhere"): "outside the workspace",
    }.items():
        assert cause in stopped.run("environments", "enable", *arguments, code=1).stderr
    stopped.run("environments", "enable", "bubblewrap", "--fork", "-p", "main")
    assert json.loads((stopped.workspace.environments / "bubblewrap/env.json").read_text()) == {"extends": "bubblewrap"}
    assert "No environment is mapped" in stopped.run("environments", "disable", "-p", "./main").stdout
    stopped.run("environments", "disable", "-p", "main")
    stopped.run("environments", "disable")
    assert stopped.json("agents", "list")[0]["environment"] == "bubblewrap"
