"""The adapters' services, as `docker-compose config` reads them and as plain processes."""

import pytest

from clawmini.core.roles import ADAPTERS
from tests.adapters.fake_telegram import FakeTelegram
from tests.deploy.stack import Stack, compose_config, services_of
from tests.support.processes import eventually, kill, tree


def test_each_adapter_is_a_service_under_its_profile_with_no_more_rights_than_the_api(tmp_path):
    assert not set(ADAPTERS) & set(services_of(compose_config(tmp_path)))

    (tmp_path / ".env").write_text(f"COMPOSE_PROFILES={','.join(ADAPTERS)}\n")
    host = {"CLAWMINI_USER": "1234:1234", "CLAWMINI_WORKSPACE": "/srv/assistant"}
    for done in (compose_config(tmp_path), compose_config(tmp_path, "deploy/host-workspace.yaml", **host)):
        services = services_of(done)
        for name in ADAPTERS:
            assert services[name] == {
                **services["api"],
                "profiles": [name],
                "command": ["clawmini", "serve", "--only", name],
                "healthcheck": {
                    **services["api"]["healthcheck"],
                    "test": ["CMD", "clawmini", "status", "--role", name],
                },
            }


@pytest.mark.long
def test_an_adapters_service_takes_its_token_from_the_env_file(empty, tmp_path):
    fake = FakeTelegram().start()
    (tmp_path / ".env").write_text(f"COMPOSE_PROFILES=telegram\nTELEGRAM_BOT_TOKEN={fake.token}\n")
    stack = Stack(services_of(compose_config(tmp_path)), empty, tmp_path)
    try:
        stack.start("api")
        eventually(lambda: stack.is_healthy("api"))
        options = ("--token-env", "TELEGRAM_BOT_TOKEN", "--user-id", fake.user, "--api-base", fake.api_base)
        added = stack.execute("api", "clawmini", "adapters", "add", "telegram", *options)
        assert (added.returncode, "COMPOSE_PROFILES" in added.stdout) == (0, True), added.stderr

        stack.start("telegram")
        fake.say("/pending")
        eventually(fake.messages)
        assert stack.is_healthy("telegram")
        assert stack.stop("telegram") == 0
        assert not [
            path for path in empty.root.rglob("*") if path.is_file() and fake.token.encode() in path.read_bytes()
        ]
    finally:
        for process in stack.processes.values():
            if process.poll() is None:
                kill(*tree(process.pid))
            process.wait()
        fake.stop()
