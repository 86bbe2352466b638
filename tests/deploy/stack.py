"""Compose's services as plain processes: volumes become directories, and Redis's address a port on loopback."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from clawmini.sandbox import programs
from tests.support.installation import CLAWMINI
from tests.support.processes import eventually
from tests.support.redis_server import free_port

CHECKOUT = Path(__file__).parents[2]
COMPOSE = programs.Program(("docker-compose",), "docker-compose", ">=2.24")
REDIS = programs.REDIS._replace(names=("redis-server",))  # The service names this program, so Valkey will not do.


def compose_config(clone, *overrides, **variables):
    """Run `docker-compose config` on a copy of the files, which has no .env of a developer's beside it."""
    shutil.copytree(CHECKOUT / "deploy", clone / "deploy", dirs_exist_ok=True)
    shutil.copy(CHECKOUT / "compose.yaml", clone)
    files = [word for name in ("compose.yaml", *overrides) for word in ("-f", name)]
    command = [programs.require(COMPOSE, print), *files, "config", "--format", "json"]
    env = {"PATH": os.environ["PATH"], "HOME": str(clone), **variables}
    return subprocess.run(command, cwd=clone, env=env, capture_output=True, text=True, check=False)


def services_of(done):
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


class Stack:
    def __init__(self, services, installation, folder):
        self.services = services
        self.installation = installation
        self.volumes = {"workspace": installation.root, "secrets": folder / "secrets", "redis": folder / "redis"}
        for directory in self.volumes.values():
            directory.mkdir(exist_ok=True)
        self.port = str(free_port())
        self.processes = {}
        tools = (CHECKOUT / "deploy", Path(CLAWMINI).parent, Path(programs.require(REDIS, print)).parent)
        self._search_path = os.pathsep.join([*map(str, tools), os.environ["PATH"]])

    def _local(self, name, text):
        """Only the volumes that this service mounts are translated, so a missing mount fails."""
        places = {mount["target"]: str(self.volumes[mount["source"]]) for mount in self.services[name]["volumes"]}
        places |= {"redis:6379": f"127.0.0.1:{self.port}", "6379": self.port, "$$": "$"}
        return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

    def _options(self, name):
        service = self.services[name]
        env = {key: self._local(name, value) for key, value in service.get("environment", {}).items()}
        env = {**self.installation.env, "PATH": self._search_path, **env}
        env |= {"CLAWMINI_WEB_HOST": "127.0.0.1", "CLAWMINI_WEB_PORT": "0"}
        return {"cwd": self._local(name, service["working_dir"]), "env": env, "stdin": subprocess.DEVNULL}

    def execute(self, name, *words):
        """Like `docker compose exec`, which leaves out the entry point."""
        words = [self._local(name, word) for word in words]
        return subprocess.run(words, **self._options(name), capture_output=True, text=True, check=False)

    def is_healthy(self, name):
        kind, *words = self.services[name]["healthcheck"]["test"]
        return self.execute(name, *(["sh", "-c"] if kind == "CMD-SHELL" else []), *words).returncode == 0

    def start(self, name):
        service = self.services[name]
        for needed, rule in service.get("depends_on", {}).items():
            if needed not in self.processes:
                self.start(needed)
            if rule["condition"] == "service_healthy":
                eventually(lambda needed=needed: self.is_healthy(needed))
            else:
                assert self.processes[needed].wait() == 0
        words = [self._local(name, word) for word in (*(service.get("entrypoint") or ()), *service["command"])]
        words += ["--bind", "127.0.0.1"] if name == "redis" else []
        self.processes[name] = subprocess.Popen(words, **self._options(name))

    def up(self):
        for name in self.services:
            if name not in self.processes:
                self.start(name)
        for name, service in self.services.items():
            if "healthcheck" in service:
                eventually(lambda name=name: self.is_healthy(name), seconds=60)

    def stop(self, name):
        self.processes[name].terminate()
        return self.processes.pop(name).wait()

    def down(self):
        """Stop each service before those that it needs, and return the exit codes."""
        return {name: self.stop(name) for name in reversed(list(self.processes))}
