"""A large download from within the sandbox, through the relay and a tunnel."""

import contextlib
import json
import socket
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.measurements import Row
from bench.rig import memory_mib, running

_BYTES = 200_000_000
_ROUNDS = 9

_SERVE = """
import socket, sys
listener, block = socket.socket(fileno=0), bytes(1_000_000)
while True:
    with listener.accept()[0] as connection:
        size = int(connection.recv(65536).split()[1][1:])
        connection.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: %d\\r\\nConnection: close\\r\\n\\r\\n" % size)
        for _ in range(size // len(block)):
            connection.sendall(block)
"""


@contextlib.contextmanager
def _server() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen([sys.executable, "-IS", "-c", _SERVE], stdin=listener.fileno())
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.wait()


def _download(server: str, size: int) -> str:
    return f"curl -sSf --proxytunnel -o /dev/null -w '%{{speed_download}}' http://{server}/{size}"


def tunnel() -> Iterator[Row]:
    with _server() as server, running("bubblewrap", {"shell": 'eval "$CLAW_CLI_MESSAGE"'}) as rig:
        rig.workspace.sandbox_file.write_text(json.dumps({"network": {"allowedDomains": [server]}}))
        rig.run("down")
        rig.run("up")
        connection = rig.connect()
        connection.send("shell", _download(server, 0))
        pids = rig.pids()
        for pid in pids:
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # The peak starts again from here.
        before = memory_mib(pids, "status", "VmHWM")
        command, through, direct = _download(server, _BYTES), [], []
        for _ in range(_ROUNDS):
            through.append(float(connection.send("shell", command)) / 1e6)
            direct.append(float(subprocess.check_output(f"{command} --noproxy '*'", shell=True)) / 1e6)
        growth = memory_mib(pids, "status", "VmHWM") - before
    speed, baseline = statistics.median(through), statistics.median(direct)
    what = "200 MB through a tunnel"
    yield Row(what, f"{speed:.0f} MB/s", f"direct {baseline:.0f} MB/s", speed / baseline, 0.334, is_minimum=True)
    yield Row(f"{what}, memory", f"+{growth:.1f} MiB", f"RSS {before:.1f} MiB", growth, 10, "MiB")
