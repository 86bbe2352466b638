"""scripts/compose-setup and the image's CLIs, with stand-ins for `docker`, `sysctl` and `npm`."""

import json
import os
import re
import shutil
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from clawmini.agents.drivers import DRIVERS
from tests.deploy.stack import CHECKOUT, compose_config, services_of
from tests.support.installation import CLAWMINI
from tests.terminal.pseudo_terminal import ENTER, Terminal

KEY = "sk-dummy-0123456789"
# `up` runs the first start, and `exec` and `run` run the real command, in a directory that stands for the volume.
DOCKER = """
echo "$*" >> "$HOME/calls"
case "$1 $2" in
"compose version") echo "${COMPOSE_VERSION:-v2.30.1}" ;;
"info "*) [ -z "$ENGINE_DOWN" ] ;;
"volume inspect") exit 1 ;;
"compose up") . ./.env; export CLAWMINI_REDIS_PASSWORD; first=$PWD/deploy/first-start
    cd "$CLAWMINI_WORKSPACE" && PATH=$IMAGE:$PATH exec "$first" ;;
"compose exec" | "compose run") [ "$5" != getent ] || exec echo "127.0.0.2 STREAM $7"
    while [ "$1" != clawmini ]; do shift; done; PATH=$IMAGE:$PATH exec "$@" ;;
esac
"""


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Host:
    def __init__(self, home, installation):
        self.home, self.clone = home, home / "l'autre clone"
        for name in ("deploy", "scripts"):
            shutil.copytree(CHECKOUT / name, self.clone / name)
        write_script(home / "tools/docker", DOCKER)
        write_script(home / "tools/sysctl", 'case $SWITCH in "$2"=*) echo "${SWITCH#*=}" ;; *) echo 2 ;; esac')
        write_script(home / "image/claude", "echo 1.0")
        (home / "image/clawmini").symlink_to(CLAWMINI)
        (home / "secrets").mkdir()
        self.script, self.env_file = self.clone / "scripts/compose-setup", self.clone / ".env"
        self.env = {
            **installation.env,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
            "HOME": str(home),
            "PATH": f"{home}/tools:{os.environ['PATH']}",
            "IMAGE": str(home / "image"),
            "SECRETS_DIR": str(home / "secrets"),
            "CLAWMINI_WORKSPACE": str(installation.root),
        }

    def run(self, *words, program=None, stdin="", code=0, **variables):
        command, env = [program or self.script, *words], {**self.env, **variables}
        done = subprocess.run(command, cwd="/", env=env, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def values(self):
        return dict(re.findall(r"^(\w+)=(.*)", self.env_file.read_text(), re.MULTILINE))


@pytest.fixture
def host(tmp_path, empty):
    return Host(tmp_path / "home", empty)


def test_the_env_file_is_private_reaches_compose_and_outlasts_a_second_run(host):
    host.env_file.write_text("# Mine\nMY_KEY='$(touch ran) x'")
    host.run("--no-start", "--clis=pi, claude", "--user", "1234:99", TZ=":Europe/Paris")
    first = host.values()
    assert re.fullmatch(r"[0-9a-f]{64}", first["CLAWMINI_REDIS_PASSWORD"])
    host.run("--no-start", TZ="UTC")
    assert host.values() == first
    host.run("--no-start", "--tz", "Asia/Tokyo")
    assert host.values() == {**first, "TZ": "Asia/Tokyo"}
    assert host.env_file.read_text().startswith("# Mine\nMY_KEY='$(touch ran) x'\n")
    assert (first["TZ"], stat.S_IMODE(host.env_file.stat().st_mode)) == ("Europe/Paris", 0o600)

    services = services_of(compose_config(host.clone))
    turns = services["turns"]
    assert turns["build"]["args"] == {"CLIS": "pi,claude", "BROWSER": "", "OWNER": "1234:99"}
    assert (turns["user"], turns["environment"]["TZ"]) == ("1234:99", "Asia/Tokyo")
    assert [name for name, it in services.items() if first["CLAWMINI_REDIS_PASSWORD"] in json.dumps(it)] == ["setup"]
    host.run("--no-start", "--clis", "none")
    assert host.values()["CLAWMINI_CLIS"] == ""


@pytest.mark.parametrize(
    ("words", "variables", "said"),
    [
        (["--clis", "clod"], {}, "Choose from"),
        (["--clis"], {}, "needs a value"),
        (["--user", "0:0"], {}, "other than root"),
        (["--tz", "a b"], {}, "Europe/Paris"),
        (["--model", "large"], {}, "--clis"),
        (["--frob"], {}, "--help"),
        ([], {"COMPOSE_VERSION": "2.9.0"}, "2.24"),
        ([], {"ENGINE_DOWN": "1"}, "does not answer"),
        ([], {"SWITCH": "user.max_user_namespaces=0"}, "max_user_namespaces=15000"),
    ],
)
def test_a_mistake_or_an_unfit_host_names_its_fix_and_starts_nothing(host, words, variables, said):
    (host.home / "calls").touch()
    assert said in host.run(*words, code=1, **variables)
    assert "compose up" not in (host.home / "calls").read_text()


def test_under_apparmors_restriction_the_services_need_their_profile(host):
    restricted, profile = {"SWITCH": "kernel.apparmor_restrict_unprivileged_userns=1"}, host.home / "profile"
    host.script.write_text(host.script.read_text().replace("/etc/apparmor.d/clawmini", str(profile)))
    assert "{ userns, }" in host.run("--no-start", code=1, **restricted)
    profile.touch()
    host.run("--no-start", **restricted)
    assert "apparmor=clawmini" in services_of(compose_config(host.clone))["turns"]["security_opt"]


def test_it_asks_in_a_terminal_and_leaves_another_clawmini_alone(host):
    with Terminal([host.script, "--no-start"], host.clone, host.env) as terminal:
        terminal.expect(r"Which agent CLIs")
        terminal.type("codex gemini", ENTER)
        assert terminal.process.wait() == 0
    assert host.values()["CLAWMINI_CLIS"] == "codex,gemini"
    write_script(host.home / ".local/bin/clawmini", "echo another")
    assert "--bin" in host.run("--no-start", code=1)


def test_picking_a_cli_leads_to_an_assistant_and_a_command_that_runs_in_the_stack(host, empty):
    said = host.run("--clis", "claude", "--key-stdin", "--model", "large one", stdin=KEY)
    assert "claude starts: 1.0" in said
    assert "claude has the key ANTHROPIC_API_KEY" in said
    assert KEY not in said + (host.home / "calls").read_text() + host.env_file.read_text()
    assert json.loads(empty.workspace.agent_file("claude").read_text())["env"]["MODEL"] == "large one"
    assert json.loads(empty.workspace.settings_file.read_text())["chats"]["defaultId"] == "claude"
    assert (host.home / "secrets/redis-password").read_text().strip() == host.values()["CLAWMINI_REDIS_PASSWORD"]
    assert "All is ready" in host.run()

    command = host.home / ".local/bin/clawmini"
    assert "ANTHROPIC_API_KEY" in host.run("secrets", "list", program=command)
    host.run("down", program=command)
    calls = (host.home / "calls").read_text().splitlines()
    assert calls[-3:] == [
        "compose run --rm --no-deps -T turns clawmini doctor",
        "compose exec -T api clawmini secrets list",
        "compose down",
    ]


def test_a_server_on_localhost_is_given_the_hosts_address(host, empty):
    with socket.create_server(("127.0.0.2", 0)) as server:
        port = server.getsockname()[1]
        assert "listens" in host.run("--clis", "claude", "--base-url", f"http://localhost:{port}/v1")
    assert json.loads(empty.workspace.agent_file("claude").read_text())["baseUrl"] == f"http://127.0.0.2:{port}/v1"


def test_the_image_gets_each_cli_at_a_fixed_version_with_node(tmp_path):
    write_script(tmp_path / "npm/bin/npm-cli.js", f'echo "$*" > "{tmp_path}/call"')
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/npm").symlink_to(tmp_path / "npm/bin/npm-cli.js")
    (tmp_path / "tools/node").symlink_to(sys.executable)

    def install(names):
        command = [CHECKOUT / "deploy/install-clis", tmp_path / "prefix", names]
        env = {"PATH": f"{tmp_path}/tools:{os.environ['PATH']}"}
        return subprocess.run(command, env=env, capture_output=True, check=False).returncode

    assert (install(""), install("clod"), list((tmp_path / "prefix/bin").iterdir())) == (0, 1, [])
    assert install(",".join(DRIVERS)) == 0
    call = (tmp_path / "call").read_text()
    assert re.findall(r" (\S+)@\d+\.\d+\.\d+", call) == [driver.package for driver in DRIVERS.values()]
    assert "--ignore-scripts=false" in call
    assert all((tmp_path / "prefix/bin" / name).is_file() for name in ("node", "npm"))
    assert "COPY --from=clis /clis/ /usr/local/\n" in (CHECKOUT / "Dockerfile").read_text()
