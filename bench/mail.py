"""What the size of an inbox adds to a poll. It needs Dovecot: pymap itself walks the whole inbox for each STATUS."""

import contextlib
import functools
import grp
import os
import pwd
import shutil
import socket
import ssl
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from imapclient import IMAPClient

from bench.measurements import Row
from bench.rig import medians, running
from clawmini.sandbox.egress import minting

PASSWORD = "only-for-the-bench"
_SIZES = (50_000, 50)
_MESSAGE = b"From: bob@example.com\r\nSubject: Hello\r\n\r\nSome words.\r\n"
_CONFIGURATION = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
mail_location = mdbox:{folder}/mail/%n
mail_fsync = never
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group}
}}
service anvil {{
  chroot =
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = 0
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
"""


@contextlib.contextmanager
def dovecot(program: str) -> Iterator[tuple[int, Path]]:
    """A Dovecot 2.3 of our own on loopback: its port, and the file with its authority."""
    with tempfile.TemporaryDirectory(prefix="clawmini-bench-") as name:
        folder, authority, begin = Path(name), minting.new_authority(), b"-----BEGIN CERTIFICATE"
        user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        os.chown(folder, user.pw_uid, user.pw_gid)
        (folder / "authority.pem").write_bytes(begin + authority.partition(begin)[2])
        (folder / "server.pem").write_bytes(minting.certify("127.0.0.1", authority))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        owner = {"user": user.pw_name, "group": grp.getgrgid(user.pw_gid).gr_name}
        (folder / "dovecot.conf").write_text(
            _CONFIGURATION.format(folder=folder, port=port, password=PASSWORD, **owner)
        )
        with subprocess.Popen([program, "-F", "-c", folder / "dovecot.conf"]) as server:
            try:
                while not (folder / "run/master.pid").exists():
                    assert server.poll() is None, "Dovecot did not start."
                    time.sleep(0.05)
                yield port, folder / "authority.pem"
            finally:
                server.terminate()


def large_inbox() -> Iterator[Row]:
    """Each figure is all of `POST /api/observers/poll`, with the TLS handshake and the login."""
    program = shutil.which("dovecot", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program or not subprocess.check_output([program, "--version"]).startswith(b"2.3"):
        print("Mail is not measured: that needs Dovecot 2.3.")
        return
    with dovecot(program) as (port, authority), running("none", {}) as rig, contextlib.ExitStack() as stack:
        connection, programs, polls = rig.connect(), [], []
        for size in _SIZES:
            key, trusting = f"inbox{size}", ssl.create_default_context(cafile=authority)
            programs.append(stack.enter_context(IMAPClient("127.0.0.1", port, ssl_context=trusting)))
            programs[-1].login(f"{key}@example.com", PASSWORD)
            for done in range(0, size, 1000):
                programs[-1].multiappend("INBOX", [_MESSAGE] * min(1000, size - done))
            settings = {"address": f"{key}@example.com", "imap": f"127.0.0.1:{port}", "caFile": str(authority)}
            account = {"key": key, "kind": "mail", "settings": settings, "login": {"password": PASSWORD}}
            assert f"{size:,} messages" in connection.call("POST", "/api/accounts", account)["found"][0]
            polls.append(functools.partial(connection.call, "POST", "/api/observers/poll", {"name": key}))
        unchanged = medians(*polls, rounds=10, block=3)
        samples: list[list[float]] = [[], []]
        for _ in range(20):
            for own, poll, times in zip(programs, polls, samples, strict=True):
                own.append("INBOX", _MESSAGE)
                began = time.perf_counter()
                assert poll()[0]["observations"] == 1
                times.append((time.perf_counter() - began) * 1000)
    for what, (large, small) in (("none new", unchanged), ("one new", map(statistics.median, samples))):
        yield Row(f"Polling 50,000 mails, {what}", f"{large:.2f} ms", f"50 mails {small:.2f} ms", large / small, 1.5)
