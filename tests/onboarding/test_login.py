"""`clawmini agents login`, with a fake CLI."""

from clawmini_cli.terminal.relay import OnlyDrawing
from tests.onboarding.machine import KEY, Site, on_terminal
from tests.terminal.pseudo_terminal import CTRL_C, ENTER


def test_a_login_runs_in_the_sandbox_behind_the_proxy(machine):
    machine.run("init", "--agent", "main", "--agent-template", "claude")
    with Site() as listed, Site() as unlisted:
        machine.write(".clawmini/sandbox.json", {"network": {"allowedDomains": [listed.destination]}})
        look = f"test -e ../.clawmini || echo confined\n{listed.fetch}\n{unlisted.fetch}\n"
        probe = machine.write("main/during-login", look)
        with on_terminal(machine, "agents", "login", "main") as terminal:
            terminal.expect("terminal of 40 80\nconfined\nstatus 200\nstatus 403\nOpen https://example.com/login and")
            terminal.type(CTRL_C)
            terminal.expect("was given up")
            assert terminal.process.wait() == 1
            assert b"]52" not in terminal.raw
    probe.unlink()
    assert "claude.ai" in machine.run("audit", "blob", machine.events("ConnectionDecided")[0]["event"]["rules"]).stdout

    assert "code 3" in machine.run("agents", "login", "main", stdin="bad\n", code=1).stderr
    assert "agents login" in machine.send("hello")["error"]
    with on_terminal(machine, "agents", "login", "main") as terminal:
        terminal.expect("paste the code")
        terminal.type("good", ENTER)
        terminal.expect("is logged in[\\s\\S]*the agent can read it")
        assert terminal.process.wait() == 0
    assert (machine.workspace.homes / "main/.claude/.credentials.json").exists()
    assert machine.reply("hello") == "I am a fake."
    assert "intact" in machine.run("audit", "verify").stdout

    assert (
        "used before" in machine.run("agents", "login", "main", stdin="good\n", env={"ANTHROPIC_API_KEY": KEY}).stderr
    )
    machine.add_agent("plain")
    assert "no `driver`" in machine.run("agents", "login", "plain", code=1).stderr
    machine.add_agent("lost", extends="claude", program="/nowhere/claude")
    assert "Correct `program`" in machine.run("agents", "login", "lost", code=1).stderr


def test_only_drawing_reaches_the_terminal_wherever_a_read_ends():
    written = "é\x1b[1;31mred\x1b]0;title\x07\x1b[2K\x1bP+q\x1b\\\x1b[>1u\x1b[21t\x9b\x1b]8;;u\x1b\\end\r\n".encode()
    for cut in range(len(written)):
        drawing = OnlyDrawing()
        assert drawing.feed(written[:cut]) + drawing.feed(written[cut:]) == "é\x1b[1;31mred\x1b[2Kend\r\n"
