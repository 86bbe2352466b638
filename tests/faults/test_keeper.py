"""The keeper by itself, with a test in the place of its worker."""

import errno
import marshal
import os
import socket
import subprocess
import sys

import pytest

from clawmini.sandbox import keeper

_WITHOUT_SETSID = """
import os, runpy, sys
def refuse(*_, **__):
    raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
os.posix_spawn = refuse
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def test_a_job_whose_worker_is_gone_is_not_started(tmp_path):
    ours, theirs = socket.socketpair()
    job = marshal.dumps(([b"/no/such/program"], {}, False))  # Any try to start this is answered with an error.
    directory = os.open(tmp_path, os.O_RDONLY)
    with ours, theirs:
        socket.send_fds(ours, [len(job).to_bytes(4, "big") + job], [directory])
        os.close(directory)
        ours.shutdown(socket.SHUT_WR)

        subprocess.run([sys.executable, "-IS", keeper.__file__, "1"], stdin=theirs, check=True)

        assert ours.recv(64) == b"exit -9\n"


@pytest.mark.parametrize("options", [(), ("-c", _WITHOUT_SETSID)], ids=["this Python", "one like conda's"])
def test_a_command_starts_in_its_own_session_with_its_streams_and_no_ignored_signal(tmp_path, options):
    ours, theirs = socket.socketpair()
    output = tmp_path / "output"

    def answer_to(*argv):
        job = marshal.dumps((list(argv), {b"WORD": b"hello"}, False))
        directory = os.open(tmp_path, os.O_RDONLY)
        with open(os.devnull) as nothing, output.open("w") as file:
            streams = [nothing.fileno(), file.fileno(), file.fileno()]
            socket.send_fds(ours, [len(job).to_bytes(4, "big") + job], [directory, *streams])
        os.close(directory)
        return ours.recv(64)

    with theirs:
        process = subprocess.Popen([sys.executable, "-IS", *options, keeper.__file__, "1"], stdin=theirs)
    with process, ours:
        assert answer_to(b"/no/such/program") == b"error %d\n" % errno.ENOENT
        script = b'read -r pid _ _ _ _ session _ </proc/$$/stat; echo "$WORD" $((pid - session)); kill -PIPE $$'
        assert answer_to(b"/bin/sh", b"-c", script) == b"exit -13\n"
        assert output.read_text() == "hello 0\n"
