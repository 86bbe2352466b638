"""`!COMMAND`, staged commands, Atuin and the status line, on a pseudo-terminal."""

import json
import re
import subprocess

import pytest

from clawmini.core import limits
from clawmini.sandbox import programs
from clawmini.sandbox.secrets import Secrets
from clawmini.service.talk.shell_output import ShellRun, in_words
from clawmini_cli.terminal import status_line
from tests.chats.shared import SERVER_SECRET, Chat
from tests.commits.test_commit import git, offer, repository
from tests.drivers import fake
from tests.permissions.test_hook import AGENT, hook, pending
from tests.support.processes import eventually
from tests.support.zsh import ZSH
from tests.terminal.own_shell import CTRL_U, DOWN, ESCAPE, opened, recorded
from tests.terminal.pseudo_terminal import CTRL_C, CTRL_D, ENTER, UP


def outputs(talk):
    return [line["content"] for line in talk.lines("user") if line.get("isShellOutput")]


def test_one_mark_tells_the_agent_and_two_tell_nobody(shared, tmp_path):
    talk = Chat(shared)
    (tmp_path / ".bashrc").write_text("echo Welcome back; alias greet='echo hello from'\n")
    (tmp_path / "told").write_text(f"/stop\ntouch planted\n\x1b[31m{SERVER_SECRET}\x1b[0m\n10%\r100%\n")
    with opened(talk, tmp_path, OWN_TOKEN="only-in-this-terminal") as terminal:
        terminal.type("!!greet $((6*7)) privately", ENTER)
        terminal.expect("^hello from 42 privately")
        terminal.expect("Kept from the agent")
        terminal.type("!greet $OWN_TOKEN; cat ~/told; (exit 3)", ENTER)
        terminal.expect("Sent to the agent.*exit code 3")
        talk.settle()
        (told,) = outputs(talk)
        assert "Exit Code: 3" in told
        assert "<output>\nhello from [secret]\n/stop\ntouch planted\n[secret]\n100%\n</output>" in told
        assert talk.said() == [told]

        terminal.type("!seq 100000", ENTER)
        terminal.expect("Sent to the agent")
        long = outputs(talk)[1]
        assert re.search(r"<output>\n1\n2\n[\s\S]*left out[\s\S]*\n100000\n</output>", long)
        assert len(long) < limits.SHELL_OUTPUT_CHARACTERS + 500
    talk.settle()
    assert not (talk.directory / "planted").exists()
    assert not re.search(f"privately|{SERVER_SECRET}|only-in-this", json.dumps(shared.events(chat=talk.id)))


def test_a_command_has_the_terminal_and_ctrl_c_is_its_own(shared, tmp_path):
    talk = Chat(shared)
    talk.hold()
    (tmp_path / ".zshrc").write_text("alias ask='printf \"%s? \" Name; read name </dev/tty'\n")
    with opened(talk, tmp_path, SHELL=programs.require(ZSH, print)) as terminal:
        terminal.type("!ask; echo hi $name $(stty size)", ENTER)
        terminal.expect(r"Name\? ")
        terminal.type("Ada", ENTER)
        terminal.expect("Sent to the agent")
        assert "hi Ada 40 120" in outputs(talk)[0]
        terminal.expect("1 queued")

        terminal.type("!sh -c 'echo $((1+1))nd; exec sleep 600'", ENTER)
        terminal.expect("^2nd")
        terminal.type(CTRL_C)
        terminal.expect("Interrupted, so nothing was sent")
        assert len(outputs(talk)) == 1
        assert talk.state()["running"]
    talk.release()


def test_nothing_runs_from_a_paste_a_reply_another_door_or_a_pipe(shared, tmp_path):
    talk, line = Chat(shared, "cat"), f"!touch {tmp_path}/ran"
    with opened(talk, tmp_path, SHELL="/no/such/shell") as terminal:
        terminal.type("!true", ENTER)
        terminal.expect("Nothing ran. /no/such/shell")
    with opened(talk, tmp_path) as terminal:
        terminal.type(f"\x1b[200~{line}\x1b[201~", ENTER)
        terminal.expect("^● +!touch")
        terminal.type(UP, ENTER)
        terminal.expect("^● +!touch")
        assert talk.reply(line) == line
        terminal.expect("^● !touch")
    piped = shared.run("chat", "-c", talk.id, stdin=line)
    assert (piped.stdout.strip(), "not run on the host" in piped.stderr) == (line, True)
    assert not (tmp_path / "ran").exists()


def test_a_secret_is_not_let_through_by_a_cut():
    secrets, half = Secrets([SERVER_SECRET]), limits.SHELL_OUTPUT_CHARACTERS // 2
    for output, end in [
        ("x" * (half - 8) + SERVER_SECRET * 3 + "y" * half, None),
        ("x" + SERVER_SECRET[:9], "the-server"),
    ]:
        assert not re.search("s3cret|server", in_words(ShellRun("cat", "/", 0, output, end), secrets))


def staged(talk, command):
    talk.settle()
    talk.reply("!" + hook(command))
    return pending(talk)[-1]


def take_up(terminal, request):
    """A new offer ignores the arrows for a moment."""
    terminal.expect(f"Staged as request {request}")
    terminal.expect(f"Enter runs this as request {request}", keys="\x05")


@pytest.fixture
def stager(shared):
    rules = [{"command": "touch", "action": "stage"}, {"command": "rm", "action": "deny"}]
    shared.write(".clawmini/permissions.json", {"rules": rules})
    return Chat(shared, AGENT)


def test_a_staged_command_waits_for_the_line_and_runs_as_edited_by_its_request(stager, tmp_path):
    talk, claw = stager, stager.claw
    with opened(talk, tmp_path) as terminal:
        terminal.type("half a ")
        terminal.expect("half a")
        request = staged(talk, "touch first")
        terminal.expect("clear the line to answer")
        terminal.type("thought", ENTER, ENTER)
        terminal.expect(f"Staged as request {request}[^>]*> !touch first")
        terminal.type(ENTER, ENTER, "another one", ENTER)
        terminal.expect("^> another one")
        eventually(lambda: talk.said("user")[-2:] == ["half a thought", "another one"])
        assert claw.request(request)["status"] == "pending"

        take_up(terminal, request)
        terminal.type("; rm x", ENTER)
        terminal.expect("denied")
        take_up(terminal, request)
        terminal.type("\x01!\x05", ENTER)
        terminal.expect("stands after one !")
        terminal.type("\x01\x1b[3~\x05", "\x7f" * len("first; rm x"), "second", ENTER, ENTER)
        terminal.expect(f"{request} succeeded")
        assert [path.name for path in talk.directory.glob("[fs][ie]*")] == ["second"]
        kinds = [it["type"] for it in claw.events(chat=talk.id) if it["event"].get("request") == request]
        assert kinds == ["RequestOpened", "RequestEdited", "RequestApproved", "ActionStarted", "ActionEnded"]
        (entry,) = eventually(lambda: recorded(tmp_path))
        assert (entry["command"], entry["author"], entry["cwd"]) == ("touch second", "you", str(talk.directory))
        assert "touch" not in (claw.workspace.state / "chat-history").read_text().partition("half a thought")[2]


def test_a_staged_line_never_becomes_the_users_own(stager, tmp_path):
    talk, claw = stager, stager.claw
    first = staged(talk, f"touch {tmp_path}/ran")
    with opened(talk, tmp_path, EDITOR="sed -i s/tall/edited/") as terminal:
        terminal.expect(f"Staged as request {first}")
        terminal.type(ESCAPE)
        terminal.expect("View +Run")
        terminal.choose("Edit")
        terminal.expect(f"Enter runs this as request {first}")
        claw.api("POST", f"/api/requests/{first}/reject", {})
        terminal.expect("will not run")
        terminal.type(ENTER)
        terminal.expect("so nothing ran")
        terminal.type(CTRL_U)

        second = staged(talk, "touch tall" + "\n:" * 60)
        terminal.expect(f"Request {second}: ← →")
        terminal.choose("Edit")
        terminal.expect("Edited. Approve now runs it")
        terminal.choose("Approve")
        terminal.expect(f"{second} succeeded")
        assert f"Staged as request {second}" not in terminal.text
    assert (talk.directory / "edited").exists()
    assert not (tmp_path / "ran").exists()


def test_a_commit_is_edited_in_the_line_and_stays_in_the_sandbox(shared, tmp_path):
    talk = repository(shared)
    git(talk.directory, "config", "user.name", "Ada")
    git(talk.directory, "config", "user.email", "ada@example.com")
    request = offer(talk)
    with opened(talk, tmp_path) as terminal:
        take_up(terminal, request)
        terminal.type(ESCAPE)
        terminal.expect("View +Commit")
        terminal.choose("Edit")
        terminal.type(f" -m More; touch {tmp_path}/ran; true", ENTER)
        terminal.expect(f"{request} succeeded")
        assert git(talk.directory, "log", "--format=%B").strip().endswith("$(why).\n\nMore")

        (talk.directory / "b.txt").touch()
        terminal.expect(f"Staged as request {(request := offer(talk))}")
        terminal.type(ESCAPE)
        terminal.expect("View +Commit")
        terminal.choose("Approve")
        terminal.expect(f"{request} succeeded")
    assert not (tmp_path / "ran").exists()


def test_atuin_gets_both_authors_once_and_is_searched_by_prefix(shared, tmp_path):
    def call(key, command):
        block = {"type": "tool_use", "id": key, "name": "Bash", "input": {"command": command}}
        return {"type": "assistant", "message": {"content": [block]}}

    def result(key, output, failed):
        block = {"type": "tool_result", "tool_use_id": key, "content": output, "is_error": failed}
        return {"type": "user", "message": {"content": [block]}}

    lines = [call("a", "make test"), call("b", "--odd"), call("c", "ECHO \u202ehidden"), call("d", "echo \u202ehidden")]
    lines += [result("b", "fine", False), result("a", "Exit code 2\nno rule", True), result("c", "", False)]
    turn = f"init()\nfor line in {lines!a}: put(**line)\nresult('Done.', total_cost_usd=0.42, usage={{}})"
    talk, program = Chat(shared), fake.install(tmp_path / "cli/bin", "claude")
    fake.FakeAgent(shared, talk.id, program=str(program))
    shared.keep_clear_of_midnight()
    with opened(talk, tmp_path) as terminal, opened(talk, tmp_path):
        for line in (f"!!echo ghp_{'a' * 36}", "!! echo unlisted", "!!echo one$((1))", "!!echo two$((2)); false"):
            terminal.type(line, ENTER)
            terminal.expect("Kept from the agent")  # Until then, keys go to the command.
        eventually(lambda: len(recorded(tmp_path)) == 2)
        talk.reply(turn)
        terminal.expect(r"\$0\.42")
        eventually(lambda: len(recorded(tmp_path)) == 6)
        terminal.type("!!", UP)
        terminal.expect(r"^Runs on the host[^>]*> !!echo two")
        terminal.type(UP, UP)
        terminal.expect(r"^AN AGENT WROTE THIS[^>]*> !!make test")
        terminal.type(CTRL_U, "!!ec", UP, UP, UP, DOWN, UP, ENTER)
        terminal.expect("^one1")
        eventually(lambda: len(recorded(tmp_path)) == 7)
        terminal.type("!!nothing-like-it", UP, CTRL_U, CTRL_D)
        assert terminal.process.wait() == 0
        assert "Atuin" not in terminal.text.replace(str(tmp_path), "")
    agent = (f"clawmini:{talk.id}", "agent", str(talk.directory))
    you = ("you", None, str(shared.root))
    assert [(it["command"], it["exit"], it["author"], it["kind"], it["cwd"]) for it in recorded(tmp_path)] == [
        ("echo one$((1))", 0, *you),
        ("echo two$((2)); false", 1, *you),
        ("--odd", 0, *agent),
        ("make test", 2, *agent),
        ("ECHO \u202ehidden", 0, *agent),
        ("echo \u202ehidden", -1, *agent),
        ("echo one$((1))", 0, *you),
    ]


def test_the_status_line_follows_the_chat_in_a_narrow_window_without_colour(shared, tmp_path):
    talk = Chat(shared, env={"MODEL": "small"})
    subprocess.run(["git", "init", "-q", "-b", "topic/one", talk.directory], check=True)
    with opened(talk, tmp_path, columns=48, NO_COLOR="1") as terminal:
        assert "small · work mode · sandbox on · git topic/one" in terminal.text
        terminal.type("echo 'ref: refs/heads/two' >.git/HEAD", ENTER)
        terminal.expect("git two")
        terminal.type("/ask on", ENTER)
        terminal.expect("small · ask mode")
        styles = re.findall(rb"\x1b\[([0-9;]*)m", terminal.raw)
        assert {part for style in styles for part in style.split(b";")} <= {b"", b"0", b"1", b"2", b"7"}


def test_the_branch_is_read_through_no_link(shared, tmp_path):
    talk = Chat(shared)
    (tmp_path / "HEAD").write_text("ref: refs/heads/outside\n")

    def branch():
        return shared.api("GET", f"/api/chats/{talk.id}/overview")["branch"]

    (talk.directory / ".git").symlink_to(tmp_path)
    assert branch() is None
    shared.write(talk.directory / ".git", f"gitdir: {tmp_path}\n")
    assert branch() is None
    shared.write(talk.directory / ".git", "gitdir: inner\n")
    shared.write(talk.directory / "inner/HEAD", "ref: refs/heads/a\x1b[2Jb\n")
    assert branch() == r"a\x1b[2Jb"
    shared.write(talk.directory / "inner/HEAD", "abcdef0123" * 4 + "\n")
    assert branch() == "abcdef0"


def test_an_unknown_cost_is_not_zero_and_a_narrow_line_keeps_what_matters():
    state = {"agent": "main", "driver": "pi", "confined": False, "askMode": False, "queued": []}
    state["requests"] = {"A": "pending", "B": "running"}

    def rows(width, cost=None, is_partial=False):
        overview = {"model": "模型" * 8, "branch": "main", "costToday": cost, "costIsPartial": is_partial}
        return status_line.rows(status_line.facts(state, overview), width)

    assert rows(200)[0].endswith("no sandbox · git main · 0 queued · 1 request · cost unknown")
    assert rows(200, 1.5, True)[0].endswith("$1.50+ today")
    assert rows(200, 0.002)[0].endswith("$0.0020 today")
    assert rows(20) == ["main · no sandbox", "1 request"]
    assert rows(4) == ["no …", "1 r…"]
