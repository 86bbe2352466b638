"""`clawmini doctor`, against real workspaces."""

import json
import shlex
import shutil
import socket
import subprocess
from types import SimpleNamespace

from clawmini.config.source import SettingsSource
from clawmini.sandbox.confinement import Confinement
from clawmini.service.monitoring.doctor import storage
from clawmini.service.monitoring.doctor.agents import Examiner
from clawmini.store.private_redis import PrivateRedis
from tests.operations.shared import examined, faults, stand_in
from tests.support.processes import eventually

KEY = "sk-dummy-0123456789"


def test_with_no_server_it_tries_everything_and_starts_no_queued_work(stopped):
    stopped.serve("api,projector,scheduler")
    stopped.send("touch ran", wait=False)
    found = examined(stopped, code=1)
    assert faults(found) == {"server.roles"}
    assert "serve --only" in found["server.roles"]["fix"]
    assert PrivateRedis(stopped.workspace).is_running
    stopped.down()

    found = examined(stopped)
    tried = ["settings", "files.modes", "redis.write", "redis.persistence", "sandbox.start", "limits.memory"]
    assert {found[check]["level"] for check in (*tried, ("agent.program", "main"))} == {"ok"}
    assert found["server.roles"]["level"] == "warning"
    assert {"disk.space", "limits.processes"} <= found.keys()
    assert not PrivateRedis(stopped.workspace).is_running
    assert stopped.server_pids() == list(stopped.root.rglob("ran")) == []


def test_it_reports_a_running_servers_damage_and_takes_that_servers_variables(stopped):
    stopped.add_agent("other", "cat", env={"SERVERS_OWN": True, "NOBODYS": True})
    stopped.run("up", env={"SERVERS_OWN": "1"})
    stopped.reply("true")
    shown = stopped.run("doctor").stdout
    assert "ok       server.roles: Every role is up." in shown
    assert ("NOBODYS" in shown, "SERVERS_OWN" in shown) == (True, False)

    with stopped.redis() as client:
        stream = stopped.key("chat:main")
        client.xdel(stream, client.xrange(stream)[1][0])
    stopped.run("audit", "verify", code=1)
    eventually(lambda: stopped.api("GET", "/api/status")["damaged"])
    assert "accept-loss" in examined(stopped, code=1)["log.damage"]["fix"]


def test_broken_settings_and_open_files_are_faults_that_stop_no_other_check(empty):
    assert faults(examined(empty, code=1, env={"CLAWMINI_WORKSPACE": str(empty.root)})) == {"workspace"}
    empty.init()
    empty.write(".clawmini/settings.json", '{"enviroments": {}}')
    empty.write(".clawmini/state/identity.json", "{", mode=0o644)
    found = examined(empty, code=1)
    assert faults(found) == {"settings", "files.modes", "log.key"}
    assert "Did you mean 'environments'?" in found["settings"]["message"]
    assert found["sandbox.start"]["level"] == found["redis.write"]["level"] == "ok"
    subprocess.run(shlex.split(found["files.modes"]["fix"]), check=True)
    assert storage.modes(empty.workspace)[0].level == "ok"
    (empty.workspace.state / "identity.json").unlink()


def test_it_installs_nothing(stopped, tmp_path):
    found = examined(stopped, env={"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")})
    assert found["redis.write"]["level"] == found["sandbox.start"]["level"] == "warning"
    assert not (tmp_path / "cache").exists()


def test_an_outside_redis_that_forgets_is_full_or_is_away(stopped, outside_redis, monkeypatch):
    def looked():
        return {finding.id: finding for finding in storage.redis(stopped.workspace)}

    monkeypatch.setenv("CLAWMINI_REDIS_URL", outside_redis.url)
    assert {finding.level for finding in looked().values()} == {"ok"}
    with outside_redis.client() as client:
        client.config_set("appendfsync", "everysec")
        risk = looked()["redis.persistence"]
        assert (risk.level, risk.fix) == ("fault", "Set `appendfsync always`.")
        client.config_set("maxmemory", 1)
        assert "maxmemory" in looked()["redis.write"].fix
    outside_redis.kill()
    away = stopped.run("doctor", code=1, env={"CLAWMINI_REDIS_URL": outside_redis.url}).stdout
    assert "fault    redis.write" in away
    assert "correct-horse" not in away


def test_a_disk_that_is_nearly_full(stopped, monkeypatch):
    for free, level in ((1 << 40, "ok"), (1 << 30, "warning"), (1 << 20, "fault")):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        assert next(storage.disk(stopped.workspace)).level == level


def test_each_agents_program_is_started_in_its_sandbox_and_its_credential_is_looked_for(stopped):
    looking = f"echo 1.2 links=$(grep -c : /proc/net/dev) $(ls '{stopped.folder}' 2>/dev/null) $ANTHROPIC_API_KEY"
    working = str(stand_in(stopped, "working", looking))
    crashing = str(stand_in(stopped, "crashing", "echo 'no such library' >&2; exit 1"))
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        local, gone = (f"http://127.0.0.1:{own.getsockname()[1]}/v1" for own in (server, deaf))
        for name, settings in {
            "keyed": {"program": working, "env": {"ANTHROPIC_API_KEY": KEY}},
            "member": {"program": crashing},
            "local": {"program": working, "baseUrl": local},
            "gone": {"program": working, "baseUrl": gone},
            "bare": {"program": "/no/such/claude"},
        }.items():
            stopped.write(f".clawmini/agents/{name}/settings.json", {"driver": "claude", **settings})
        stopped.write(".clawmini/homes/member/.claude/.credentials.json", "{}")
        stopped.add_agent("typo", "no-such-program --json")
        stopped.add_agent("unparsed", "echo 'open")
        found = examined(stopped, code=1)

    assert faults(found) == {
        *(("agent.program", name) for name in ("member", "bare", "typo", "unparsed")),
        *(("agent.credential", name) for name in ("gone", "bare")),
    }
    assert found["agent.program", "keyed"]["message"] == "claude starts: 1.2 links=1"
    assert "no such library" in found["agent.program", "member"]["message"]
    assert "npm install -g @anthropic-ai/claude-code" in found["agent.program", "bare"]["fix"]
    assert "clawmini secrets set ANTHROPIC_API_KEY" in found["agent.credential", "bare"]["fix"]
    assert "login" in found["agent.credential", "member"]["message"]
    assert KEY not in json.dumps(list(found.values()))


def test_a_servers_name_that_leads_to_an_unlisted_local_address(stopped, monkeypatch):
    def credential():
        settings = SettingsSource(stopped.workspace).current()
        examiner = Examiner(stopped.workspace, settings.territory, Confinement(stopped.workspace, {}), {})
        return next(examiner.credentials(settings.agent("named")))

    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(socket.AF_INET, 1, 0, "", ("127.0.0.1", port))])
        settings = {"driver": "claude", "baseUrl": f"http://models.example.com:{port}"}
        stopped.write(".clawmini/agents/named/settings.json", settings)
        assert credential().fix.endswith(f"/sandbox allow 127.0.0.1:{port}")
        stopped.write(".clawmini/sandbox.json", {"network": {"allowedDomains": [f"127.0.0.1:{port}"]}})
        assert credential().level == "ok"
