"""A keeper that is slow to start finds a job from a worker that has died since."""

import marshal
import os
import socket
import subprocess
import sys

from clawmini.sandbox import keeper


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
