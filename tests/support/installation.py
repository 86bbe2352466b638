"""A workspace as a user has it, driven through the real `clawmini` command and the real socket."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import redis

from clawmini.config.environments import BUBBLEWRAP
from clawmini.config.workspace import WORKSPACE_VARIABLE, Workspace
from clawmini.service.admin import setup
from clawmini.store.presence import Presence
from clawmini_cli import daemon
from clawmini_cli.client import Client
from tests.support import warm_start
from tests.support.processes import eventually, kill, tree

CLAWMINI = str(Path(sys.executable).with_name("clawmini"))
PASSED_ON = ("PATH", "HOME", "XDG_CACHE_HOME", "TMPDIR")

# `clawmini serve`, with a clock that runs ahead by the seconds that stand in a file.
_SERVE_WITH_CLOCK = """
import sys, time, pathlib
from clawmini.config.workspace import find_workspace
from clawmini.core.roles import ROLES
from clawmini_workers.server import serve
ahead = pathlib.Path(sys.argv[1])
clock = lambda: int((time.time() + float(ahead.read_text())) * 1000)
serve(find_workspace(), sys.argv[2:] or list(ROLES), print, lambda: None, echo=False, clock=clock)
"""


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("clawmini", timeout=600)  # A real CLI's turn can take minutes on a busy machine.
        self._path = str(path)

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


class Installation:
    """Its first agent and default chat are both `main`, which runs each message as a shell command."""

    def __init__(self, root):
        root.mkdir(parents=True, exist_ok=True)
        self.root = root.resolve()
        self.workspace = Workspace(self.root)
        self.folder = self.workspace.folder
        self.env = {"LANG": "C.UTF-8", **{name: os.environ[name] for name in PASSED_ON if name in os.environ}}
        self.env["CLAWMINI_WEB_PORT"] = "0"  # A free one. `serve("daemon")` starts a server with none.
        self.cold = False  # Set it where starting is what is tested, and no process of the workspace is forked.
        self._children = []
        self._ahead = self.root / ".clock"

    # The command

    def run(self, *args, code=0, stdin="", cwd=None, env=None, cold=False):
        """Run `clawmini`, and check its exit code unless that is None. No command may ever show a traceback.

        The process is forked from one that has imported the product. With `cold`, it starts as a user's does.
        """
        start = subprocess.Popen if cold or self.cold else warm_start.start
        command, env = [CLAWMINI, *map(str, args)], {**self.env, **(env or {})}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with start(command, cwd=cwd or self.root, env=env, text=True, **pipes) as process:
            try:
                output = process.communicate(stdin)
            finally:
                process.kill()
        done = subprocess.CompletedProcess(command, process.returncode, *output)
        assert "Traceback" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def spawn(self, *command, env=None):
        """Start a process that is ended with the test."""
        is_ours = command[0] == CLAWMINI or _SERVE_WITH_CLOCK in command
        start = warm_start.start if is_ours and not self.cold else subprocess.Popen
        output = (self.root / f".output-{len(self._children)}").open("w")
        with output:
            process = start(
                list(map(str, command)),
                cwd=self.root,
                env={**self.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self._children.append(process)
        return process

    # Setting the scene. Where making or starting a workspace is what is tested, `run` the command instead.

    def init(self, environment=BUBBLEWRAP):
        """What a plain `clawmini init` does."""
        setup.initialise(self.workspace, setup.FIRST_AGENT, setup.FIRST_TEMPLATE, environment)
        return self

    def up(self):
        """Start the server that `clawmini up` starts."""
        self._detach()
        return self

    def down(self):
        daemon.stop(self.workspace)

    def serve(self, roles):
        """Run some roles apart, and return their process's id once they are ready."""
        return self._detach("--only", roles)

    def _detach(self, *options):
        """As `daemon.detach` does it."""
        server = (subprocess.Popen if self.cold else warm_start.start)(
            [CLAWMINI, "serve", "--detached", *options],
            cwd=self.root,
            env={**self.env, WORKSPACE_VARIABLE: str(self.root)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        )
        said = ""
        with server.stderr:
            for line in server.stderr:
                if line == f"{daemon.READY}\n":
                    assert "Traceback" not in said, said
                    return server.pid
                said += line
        raise AssertionError(f"The server did not start:\n{said}")

    def until_up(self):
        """Wait for a server that was spawned. Each try with the command is costly, so the socket is tried first."""
        eventually(Client(self.workspace).is_running)
        eventually(lambda: self.run("status", code=None).returncode == 0)

    def serve_with_clock(self, *roles):
        self.write(self._ahead, "0")  # A server that runs already must never find it empty.
        process = self.spawn(sys.executable, "-c", _SERVE_WITH_CLOCK, self._ahead, *roles)
        self.until_up()
        return process

    def advance_clock(self, seconds):
        self.write(self._ahead, str(float(self._ahead.read_text()) + seconds))

    def keep_clear_of_midnight(self):
        """Move the user to where it is noon, for a test that counts on one day's usage."""
        self.configure(timezone=f"Etc/GMT{time.gmtime().tm_hour - 12:+}")

    # Files

    def write(self, path, content, mode=None):
        """Write text, bytes or, for anything else, JSON, at a path from the root."""
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
        draft = target.with_name(f".draft-{target.name}")
        draft.write_bytes(text if isinstance(text, bytes) else text.encode())
        if mode:
            draft.chmod(mode)
        draft.replace(target)
        return target

    def configure(self, **keys):
        self.write(".clawmini/settings.json", {**json.loads(self.workspace.settings_file.read_text()), **keys})

    def add_policy(self, name, command, *args, **keys):
        file = json.loads(self.workspace.policies_file.read_text())
        file["policies"][name] = {"command": command, "args": list(args), **keys}
        self.write(".clawmini/policies.json", file)

    def add_agent(self, name, command=None, **keys):
        """An agent with a chat of the same name. Without a command, it is a shell like `main`."""
        base = {"commands": {"new": command}} if command else {"extends": "shell"}
        self.write(f".clawmini/agents/{name}/settings.json", {**base, **keys})
        self.write(f".clawmini/chats/{name}/settings.json", {"defaultAgent": name})
        directory = self.root / keys.get("directory", name)
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    # The user API

    def connect(self):
        return UnixConnection(self.workspace.api_socket)

    def _call(self, method, path, body=None):
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            return response.status, response.read()

    def api(self, method, path, body=None, status=200):
        """The answer's JSON. With a `status` of None, its status and its JSON."""
        found, data = self._call(method, path, body)
        answer = json.loads(data)
        assert status in (None, found), answer
        return (found, answer) if status is None else answer

    def send(self, message, chat="main", wait=True, **fields):
        return self.api("POST", f"/api/chats/{chat}/messages", {"message": message, "wait": wait, **fields})

    def reply(self, message, chat="main", **fields):
        """The reply to a message that must not fail."""
        receipt = self.send(message, chat, **fields)
        assert not receipt["error"], receipt
        return receipt["reply"]

    def ask(self, arguments, chat="main"):
        """Have a shell agent run `clawmini-lite request ARGUMENTS`, and return the request's id."""
        return re.search(r"Request ID: (\w+)", self.reply(f"clawmini-lite request {arguments}", chat))[1]

    def approve(self, request_id, **fields):
        """Approve, wait for the action, and return the request."""
        return self.api("POST", f"/api/requests/{request_id}/approve", {"wait": True, **fields})

    def request(self, request_id):
        return self.api("GET", f"/api/requests/{request_id}")

    def transcript(self, chat="main", role=None):
        lines = self.api("GET", f"/api/chats/{chat}?limit=0")
        return [line for line in lines if role in (None, line["role"])]

    def state(self, chat="main"):
        return self.api("GET", f"/api/chats/{chat}/state")

    def settle(self, chat="main"):
        """Wait until the chat has no turn, and no request that is approved but not over."""

        def is_quiet():
            state = self.state(chat)
            return not state["running"] and not state["queued"] and set(state["requests"].values()) <= {"pending"}

        eventually(is_quiet)

    def until_status(self, key):
        """Wait until this part of the status is true, and return it as `clawmini status` then shows it."""
        eventually(lambda: self.api("GET", "/api/status")[key])
        return eventually(lambda: self.json("status")[key])

    def events(self, kind=None, chat=None):
        try:
            lines = self._call("GET", f"/api/audit/log?chat={chat}" if chat else "/api/audit/log")[1].splitlines()
        except (FileNotFoundError, ConnectionRefusedError):  # The command starts a server.
            lines = self.run("audit", "log", "--json", *(("--chat", chat) if chat else ())).stdout.splitlines()
        events = list(map(json.loads, lines))
        assert all("id" in event for event in events), events
        return [event for event in events if kind in (None, event.get("type"))]

    # Behind the product's back

    def redis(self):
        url = self.env.get("CLAWMINI_REDIS_URL")
        return redis.Redis.from_url(url) if url else redis.Redis(unix_socket_path=str(self.workspace.redis_socket))

    def key(self, name):
        return f"{json.loads((self.workspace.state / 'identity.json').read_text())['id']}:{name}"

    def server_pids(self):
        return [process.pid for process in Presence(self.workspace).alive()]

    def redis_pid(self):
        with self.redis() as client:
            return client.info("server")["process_id"]

    def kill_everything(self):
        """kill -9 of every server, the private Redis, and all that they have started."""
        kill(*{pid for root in (*self.server_pids(), self.redis_pid()) for pid in tree(root)})

    def close(self):
        for process in self._children:
            if process.poll() is None:
                kill(*tree(process.pid))
            process.wait()
        kill(*{pid for server in self.server_pids() for pid in tree(server)})
        if self.folder.is_dir():
            self.down()
