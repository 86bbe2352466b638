"""A disk that really fills up: a small tmpfs, in a mount namespace of the test's own."""

import shlex
import subprocess

from clawmini.sandbox import programs
from tests.support.installation import CLAWMINI

SCENARIO = """
cd "$DISK" && clawmini init --environment none && clawmini up || exit
clawmini messages send 'echo before >> "$RAN"'
cat /dev/zero > filler
padding=$(printf '%9000s')
clawmini messages send "echo refused >> \\"\\$RAN\\" #$padding" && echo "it was accepted"
rm filler
until clawmini messages send 'echo after >> "$RAN"'; do sleep 0.2; done
clawmini audit verify && clawmini down
"""


def test_on_a_full_disk_the_sender_is_told_and_work_resumes_once_there_is_room(empty, tmp_path):
    ran = tmp_path / "ran"
    private = ["--unshare-user", "--unshare-pid", "--die-with-parent", "--dev-bind", "/", "/", "--proc", "/proc"]
    disk = ["--size", str(8 << 20), "--tmpfs", str(empty.root)]
    script = f'clawmini() {{ {shlex.quote(CLAWMINI)} "$@"; }}' + SCENARIO
    done = subprocess.run(
        [programs.require(programs.BUBBLEWRAP, print), *private, *disk, "sh", "-c", script],
        env={**empty.env, "DISK": str(empty.root), "RAN": str(ran)},
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 0, done.stderr
    assert "it was accepted" not in done.stdout
    assert "disk has room" in done.stderr
    assert "Traceback" not in done.stderr
    assert ran.read_text().split() == ["before", "after"]
