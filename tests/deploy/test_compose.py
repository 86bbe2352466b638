"""The Compose files, as `docker-compose config` reads them. No Docker engine takes part."""

import re
import tomllib

import pytest
import redis

from clawmini.core import limits
from clawmini.core.roles import ROLES
from tests.deploy.stack import CHECKOUT, Stack, compose_config, services_of
from tests.support.processes import eventually, kill, tree


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return services_of(compose_config(tmp_path_factory.mktemp("clone")))


@pytest.fixture
def stack(services, empty, tmp_path):
    stack = Stack(services, empty, tmp_path)
    yield stack
    for process in stack.processes.values():
        if process.poll() is None:
            kill(*tree(process.pid))
        process.wait()


@pytest.mark.parametrize("role", [*ROLES, "web"])
def test_each_role_has_a_service_of_its_own(services, role):
    service = services[role]
    assert service["command"] == ["clawmini", "serve", "--only", role]
    assert service["healthcheck"]["test"] == ["CMD", "clawmini", "status", "--role", role]
    assert service["restart"] == "unless-stopped"
    slowest_stop = limits.SHUTDOWN_GRACE_SECONDS + 2 * limits.KILL_GRACE_SECONDS + 2 * limits.REDIS_CALL_SECONDS
    assert int(service["stop_grace_period"].removesuffix("s")) > slowest_stop


def test_no_service_has_more_rights_than_it_needs(services):
    for name, service in services.items():
        assert service["user"].split(":")[0] not in ("", "0", "root"), name
        assert (service["init"], service["cap_drop"]) == (True, ["ALL"]), name
        assert not {"privileged", "cap_add", "pid", "devices"} & set(service), name
        published = [(port["host_ip"], port["published"], port["target"]) for port in service.get("ports", ())]
        assert published == [("127.0.0.1", "8080", 8080)] * (name == "web"), name
        assert {mount["type"] for mount in service["volumes"]} == {"volume"}, name
        loosened = ["seccomp=unconfined", "systempaths=unconfined", "apparmor=unconfined"]
        assert service["security_opt"] == ["no-new-privileges:true", *(loosened * (name in ("turns", "policies")))]
    assert {mount["source"] for mount in services["redis"]["volumes"]} == {"redis", "secrets"}


def test_every_service_is_bounded_with_room_for_its_work(services):
    for name, service in services.items():
        memory, processes = int(service["mem_limit"]), service["pids_limit"]
        assert min(memory, processes) > 0
        if name in ("turns", "policies"):
            assert (memory > limits.AGENT_MEMORY_BYTES, processes > limits.AGENT_PROCESSES) == (True, True)
    assert int(services["redis"]["mem_limit"]) >= 2 * limits.REDIS_MEMORY_BYTES


def test_the_image_has_what_the_services_count_on(services):
    dockerfile = (CHECKOUT / "Dockerfile").read_text()
    assert f"\nARG OWNER={services['setup']['user']}\n" in dockerfile
    assert "\nUSER $OWNER\n" in dockerfile
    for mount in services["setup"]["volumes"]:
        assert re.search(rf"install -d .* {mount['target']}\b", dockerfile), "the volume would belong to root"
    for script in (services["setup"]["command"][0], services["api"]["entrypoint"][0]):
        assert f"/src/deploy/{script} " in dockerfile
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    packages = [path.split("/")[0] for path in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
    packages += project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    let_in = {line[1:] for line in (CHECKOUT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert let_in == {*packages, project["project"]["readme"], "pyproject.toml", "constraints.txt", "deploy"}


def test_the_policies_role_can_be_left_to_the_host(tmp_path):
    files = ("deploy/host-workspace.yaml", "deploy/host-policies.yaml")
    assert "set it to" in compose_config(tmp_path, *files).stderr

    found = services_of(compose_config(tmp_path, *files, CLAWMINI_USER="1234:1234", CLAWMINI_WORKSPACE="/srv/mon café"))
    assert [port["host_ip"] for port in found.pop("redis")["ports"]] == ["127.0.0.1"]
    assert set(found) == {"setup", "web", *ROLES} - {"policies"}
    for service in found.values():
        mounts = {mount["target"]: mount["source"] for mount in service["volumes"]}
        assert (service["user"], mounts) == ("1234:1234", {"/workspace": "/srv/mon café", "/secrets": "secrets"})


@pytest.mark.long
@pytest.mark.timeout(300)
def test_the_services_own_commands_do_the_main_job_and_keep_it_over_a_restart(stack, empty):
    def clawmini(*words):
        done = stack.execute("api", "clawmini", *words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    stack.up()
    password_file = stack.volumes["secrets"] / "redis-password"
    password = password_file.read_text().strip()
    assert re.fullmatch(r"[0-9a-f]{64}", password)
    with pytest.raises(redis.AuthenticationError), redis.Redis("127.0.0.1", int(stack.port)) as stranger:
        stranger.ping()
    with redis.Redis("127.0.0.1", int(stack.port), password=password) as client:
        assert client.config_get("maxmemory") == {"maxmemory": str(limits.REDIS_MEMORY_BYTES)}
    status = empty.json("status")
    assert (status["warnings"], status["problems"]) == ([], []), "so Redis keeps what it acknowledges"
    assert len({role["processes"][0]["pid"] for role in status["roles"].values()}) == len([*ROLES, "web"])
    assert clawmini("web").startswith(f"{status['webUrl']}/login#")

    seen = clawmini("messages", "send", f"env; test -e '{password_file}' || echo no password file")
    assert "no password file" in seen
    assert not re.search(f"REDIS|{password}", seen)
    ask = "echo 'the report' > report.txt; clawmini-lite request promote-file --file f=report.txt -- {{f}}"
    request_id = re.search(r"Request ID: (\w+)", clawmini("messages", "send", ask))[1]

    assert stack.stop("policies") == 0
    assert (stack.is_healthy("policies"), stack.is_healthy("turns")) == (False, True)
    assert set(stack.down().values()) == {0}
    stack.up()
    assert password_file.read_text().strip() == password

    clawmini("messages", "send", f"/approve {request_id}")
    eventually(lambda: any("Exit Code: 0" in line["content"] for line in empty.transcript(role="agent")))
    assert [path.read_text() for path in (empty.root / "shared").iterdir()] == ["the report\n"]
    empty.add_policy("home", "printenv", "HOME", environment="sandbox", autoApprove=True)
    assert "/home/agent" in clawmini("messages", "send", "clawmini-lite request home")
    assert "intact" in clawmini("audit", "verify")
    assert not [path for path in empty.root.rglob("*") if path.is_file() and password.encode() in path.read_bytes()]
