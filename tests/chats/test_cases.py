"""Ways in which systems like this one have failed their users."""

import hashlib
import re
from pathlib import Path

import pytest

from clawmini.core import limits
from tests.chats.shared import Chat
from tests.support.processes import eventually, is_alive, tree

STUBBORN_CHILD = """
trap 'echo term >> signals' TERM
while :; do echo x >> growing; sleep 0.02; done
"""
LONG_LINE_AND_FLOOD = """
printf '{"pad":"'; head -c 5000000 /dev/zero | tr '\\0' x; printf '","answer":"parsed"}\\n'
head -c 200000000 /dev/zero | tr '\\0' e >&2
"""


def processes_running(claw, word):
    def command_line(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return b""

    return [pid for server in claw.server_pids() for pid in tree(server) if word in command_line(pid)]


def peak_kib(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.parametrize("confined", [True, False], ids=["sandbox", "unconfined"])
def test_orphan_process(shared, confined):
    chat = Chat(shared, "(setsid sh stubborn.sh >/dev/null 2>&1 &); sleep 600", confined=confined)
    (chat.directory / "stubborn.sh").write_text(STUBBORN_CHILD)
    chat.queue("go")
    chat.until_file("growing")
    children = processes_running(shared, b"stubborn.sh")
    assert children

    assert chat.reply("/stop") == "Stopping 1 turn."

    assert not any(map(is_alive, children))
    assert (chat.directory / "signals").read_text() == "term\n"  # It had SIGTERM, and time to act, before SIGKILL.
    size = (chat.directory / "growing").stat().st_size
    assert chat.reply("/stop") == "Nothing is running."
    assert (chat.directory / "growing").stat().st_size == size
    assert "The turn was stopped." in chat.said("system")


@pytest.mark.parametrize("confined", [True, False], ids=["sandbox", "unconfined"])
def test_orphan_process_of_a_turn_that_ended_by_itself(shared, confined):
    command = "(setsid sh -c 'touch started; sleep 600; : left-behind' &); until [ -e gate ]; do sleep 0.02; done"
    chat = Chat(shared, command, confined=confined)
    chat.queue("go")
    chat.until_file()
    children = eventually(lambda: processes_running(shared, b"left-behind"))
    chat.release()
    chat.settle()
    assert not any(map(is_alive, children))


def test_cli_hang(shared):
    commands = {"new": 'echo "new $(cat)"', "append": 'echo "$SESSION_ID $(cat)"'}
    chat = Chat(shared, commands={**commands, "getSessionId": "cat >/dev/null; echo resumed"})
    assert [chat.reply("one"), chat.reply("two")] == ["new one", "resumed two"]


def test_output_size(claw):
    chat = Chat(claw, commands={"new": LONG_LINE_AND_FLOOD, "getMessageContent": """cut -d '"' -f 8"""})
    assert claw.reply("echo warm") == "warm"
    [server] = claw.server_pids()
    before = peak_kib(server)

    assert chat.reply("go") == "parsed"

    assert peak_kib(server) - before < 30 * 1024
    [line] = chat.lines("command")
    for stream, size in (("stdout", "4.8 MiB"), ("stderr", "190.7 MiB")):
        assert len(line[stream]) < limits.OUTPUT_IN_LOG_BYTES + 1000
        assert size in line[stream][-1000:]
    blobs = [path.stat().st_size for path in (claw.workspace.state / "blobs").glob("*/*")]
    assert max(blobs) == limits.OUTPUT_BYTES


def test_argument_length(shared):
    message = "".join(f"needle é {number}\n" for number in range(20_000))
    assert len(message.encode()) > 300_000
    digest = hashlib.sha256(message.encode()).hexdigest()
    command = """sha256sum; sha256sum < "$CLAW_MESSAGE_FILE"; echo "$CLAW_CLI_MESSAGE"
        cat /proc/$$/cmdline /proc/$$/environ | grep -ac 'need[l]e'; true"""
    for confined in (True, False):
        chat = Chat(shared, command, confined=confined)
        printed = shared.run("messages", "send", "-c", chat.id, "-", stdin=message).stdout.splitlines()
        assert [line.split()[0] for line in printed[:2]] == [digest, digest]
        assert printed[2].endswith("/message")
        assert printed[3] == "0"
