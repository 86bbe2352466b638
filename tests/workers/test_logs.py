import structlog

from clawmini.core import limits
from clawmini.sandbox.secrets import Secrets
from clawmini_workers import logs


def test_process_logs_rotate_and_hold_no_secret_or_control_character(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LOG_FILE_BYTES", 500)
    logs.configure(tmp_path / "daemon.log", lambda: Secrets(["hunter2hunter2"]), echo=False)
    try:
        for number in range(100):
            structlog.get_logger().info("said", number=number, text="hunter2hunter2 \x1b[2J\nlevel=forged")
    finally:
        structlog.reset_defaults()

    files = sorted(tmp_path.iterdir())
    assert [file.name for file in files] == ["daemon.log", "daemon.log.1", "daemon.log.2", "daemon.log.3"]
    assert "number=99" in files[0].read_text()
    kept = "".join(file.read_text() for file in files)
    assert all(line.startswith("time=") for line in kept.splitlines())
    assert "hunter2" not in kept
    assert "\x1b" not in kept


def test_lines_carry_the_chat_the_turn_and_the_request(claw):
    claw.add_policy("nothing", "true")
    request_id = claw.ask("nothing")
    claw.approve(request_id)
    claw.settle()

    said = claw.run("logs", "--service", "daemon").stdout.splitlines()
    opened, ended = (
        next(line.split() for line in said if f"event={name}" in line) for name in ("request_opened", "action_ended")
    )
    assert {"chat=main", "turn=2", f"request={request_id}"} <= set(opened)
    assert {"chat=main", f"request={request_id}"} <= set(ended)
