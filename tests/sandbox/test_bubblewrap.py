"""What an agent in the shipped sandbox can and cannot see, write or reach."""

import shlex
import socket
from pathlib import Path

import pytest

from clawmini.sandbox import bubblewrap
from tests.chats.shared import Chat
from tests.support.installation import Installation

PYTHON = bubblewrap.python_inside()[0]


def those_that(chat, test, paths):
    words = shlex.join(map(str, paths))
    return chat.reply(f'for path in {words}; do ({test}) 2>/dev/null && echo "$path"; done; true').splitlines()


def test_it_writes_its_directory_and_a_private_home_and_only_reads_the_system(shared):
    chat, other = Chat(shared), Chat(shared)
    places = [chat.directory, "/home/agent", "/tmp", "/", "/usr", "/etc", "/run/clawmini/bin", "/run/clawmini/turn"]
    assert those_that(chat, 'test -w "$path"', places) == list(map(str, places[:3]))
    chat.reply("echo kept > here; echo private > ~/note; echo brief > /tmp/scrap")
    assert (chat.directory / "here").read_text() == "kept\n"
    assert chat.reply("cat ~/note; test ! -e /tmp/scrap") == "private"
    assert other.reply("ls -A ~") == ""


def test_it_sees_no_settings_no_other_agent_no_home_and_none_of_the_servers_sockets(shared):
    chat, workspace = Chat(shared), shared.workspace
    hidden = [shared.folder, shared.root / "main", workspace.api_socket, workspace.redis_socket, "/etc/shadow"]
    assert those_that(chat, 'test -e "$path"', [*hidden, "/bin/sh"]) == ["/bin/sh"]
    assert chat.reply("ls -A ..") == chat.id
    sockets = chat.reply("find /run /tmp /home /var /dev -type s 2>/dev/null; true")
    assert sorted(sockets.split()) == ["/run/clawmini/turn/api.sock", "/run/clawmini/turn/proxy.sock"]


def test_it_sees_nothing_in_the_users_home(stopped, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    (home / "diary").write_text("private")
    cache = stopped.env.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    stopped.run("up", env={"HOME": str(home), "XDG_CACHE_HOME": cache})
    assert stopped.reply(f"test ! -e {home} && echo $HOME") == "/home/agent"


def test_it_has_no_other_process_no_capability_and_no_variable_of_the_server(shared):
    chat = Chat(shared, "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '")
    seen = chat.reply("a")
    assert "CLAW_CLI_MESSAGE=a" in seen
    assert not [word for word in ("SERVER_COLOUR", "SERVER_API_KEY", "clawmini_cli", "redis") if word in seen]
    shell = Chat(shared)
    assert shell.reply("grep CapEff /proc/self/status").split()[1] == "0" * 16
    assert shell.reply("exec ls /proc/self/fd").split() == ["0", "1", "2", "3"]  # The last is the listing itself.


def test_it_cannot_reach_a_listener_that_an_unconfined_agent_can(shared):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        program = f"import socket; print(socket.socket().connect_ex({listener.getsockname()}) == 0)"
        command = shlex.join([PYTHON, "-c", program])
        assert Chat(shared, command, confined=False).reply("a") == "True"
        assert Chat(shared, command).reply("a") == "False"


def test_the_agents_variables_are_set_only_inside(shared):
    shown = Chat(shared, "echo $LD_SHOW_AUXV", env={"LD_SHOW_AUXV": "1"}).reply("a")
    started = [line.split()[1] for line in shown.splitlines() if line.startswith("AT_EXECFN")]
    assert started == [bubblewrap.python_inside()[0], "/bin/sh"]  # The relay and the command, and not bwrap.


def test_the_default_agent_works_in_a_directory_of_its_own(shared):
    assert shared.reply("hello", "fresh") == "hello"
    assert shared.transcript("fresh", "command")[0]["cwd"] == str(shared.root / "default")


def test_a_planted_workspace_is_never_taken_for_one(shared):
    chat = Chat(shared)
    chat.reply("""mkdir -p deep/.clawmini; echo '{"routers": ["touch planted"]}' > deep/.clawmini/settings.json""")
    inside = chat.directory / "deep"
    assert shared.run("messages", "send", "-c", chat.id, "echo real", cwd=inside).stdout == "real\n"
    assert "can write here" in shared.run("init", cwd=chat.directory, code=1).stderr
    assert not list(shared.root.rglob("planted"))


def test_no_mount_point_lies_inside_the_private_home():
    assert bubblewrap.home_inside(Path("/home/agent2/main")) == "/home/agent"
    assert not Path("/home/agent/work/main").is_relative_to(bubblewrap.home_inside(Path("/home/agent/work/main")))


def stub(claw, complaint):
    folder = claw.write("stubs/bwrap", f"#!/bin/sh\necho 'bwrap: {complaint}' >&2; exit 1\n", 0o755).parent
    return {"PATH": f"{folder}:{claw.env['PATH']}"}


def test_a_sandbox_that_cannot_start_runs_nothing(stopped):
    broken = stub(stopped, "No permissions to create new namespace")
    refused = stopped.run("messages", "send", "touch ran", env=broken, code=1).stderr
    assert refused.count("sudo ") == 1
    assert "environments enable none" in refused

    stopped.run("environments", "enable", "none")
    assert "sandbox" in stopped.run("up", env=broken).stderr
    assert "sandbox" in "".join(stopped.json("status")["warnings"])
    stopped.run("environments", "enable", "bubblewrap")
    assert "The sandbox cannot start" in stopped.send("touch ran")["error"]
    assert not list(stopped.root.rglob("ran"))


@pytest.mark.parametrize(
    ("complaint", "fix"),
    [
        ("bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", "apparmor_restrict_unprivileged_userns=0"),
        ("bwrap: Creating new namespace failed: No space left on device", "max_user_namespaces=15000"),
        ("bwrap: Can't mount proc on /newroot/proc: Operation not permitted", "hides part of /proc"),
    ],
)
def test_each_failure_to_start_names_its_own_fix(complaint, fix):
    assert fix in bubblewrap.explain(complaint, sysctl=lambda _: None)


def test_a_workspace_may_have_a_long_path_with_spaces_accents_and_quotes(tmp_path):
    claw = Installation(tmp_path.joinpath(*['très long "chemin" d\'accès $x ' * 3] * 4, "fin"))
    try:
        claw.run("init")
        note = claw.write("note.txt", "text")
        asking = "pwd; clawmini-lite request promote-file --file f=attachments/cli/note.txt -- {{f}}"
        assert f"{claw.root}/main\n" in claw.run("messages", "send", "-f", note, asking).stdout
        claw.run("requests", "approve", "--wait", claw.json("requests", "list")[0]["id"])
        assert [path.read_text() for path in (claw.root / "shared").iterdir()] == ["text"]
    finally:
        claw.close()
