from pathlib import Path

import msgspec
import pytest

from clawmini.agents.providers import provision
from clawmini.config.agents import Agent
from clawmini.config.credentials import Credential
from clawmini.config.environments import Environment
from clawmini.config.schema import AgentFile

HOST = {"ANTHROPIC_API_KEY": "anthropic", "OPENAI_API_KEY": "openai"}
ANTHROPIC, OPENAI, GROQ = "api.anthropic.com:443", "api.openai.com:443", "api.groq.com:443"


def provided(settings, host=HOST, stored=()):
    file, environment = msgspec.convert(settings, AgentFile), Environment("bubblewrap", "bubblewrap", Path("/w"))
    found = provision(Agent("ai", file, Path("/w/ai"), environment, "", {}, credentials=stored), host)
    return list(found.domains), {key.value: list(key.hosts) for key in found.credentials}


@pytest.mark.parametrize(
    ("settings", "domains", "keys"),
    [
        ({}, [], {}),
        ({"driver": "claude"}, [ANTHROPIC], {"anthropic": [ANTHROPIC]}),
        ({"driver": "codex", "env": {"OPENAI_API_KEY": "own"}}, [OPENAI], {"own": [OPENAI]}),
        ({"driver": "pi", "env": {"GROQ_API_KEY": "own"}}, [GROQ], {"own": [GROQ]}),
        ({"driver": "pi", "env": {"MODEL": "unknown/model"}}, [], {}),
        (
            {"driver": "opencode", "env": {"MODEL": "openai/model", "GROQ_API_KEY": "own"}},
            [OPENAI],
            {"openai": [OPENAI], "own": [GROQ]},
        ),
        ({"driver": "pi", "baseUrl": "http://localhost:8/v1"}, ["localhost:8"], {}),
        (
            {"driver": "pi", "baseUrl": "http://localhost:8/v1", "env": {"OPENAI_API_KEY": True}},
            ["localhost:8"],
            {"openai": ["localhost:8"]},
        ),
        (
            {"driver": "codex", "env": {"OPENAI_API_KEY": "own"}, "fallbacks": [{"baseUrl": "https://example.com"}]},
            [OPENAI, "example.com:443"],
            {"own": [OPENAI]},
        ),
        ({"driver": "claude", "env": {"GROQ_API_KEY": "own"}}, [ANTHROPIC], {"anthropic": [ANTHROPIC], "own": [GROQ]}),
        ({"driver": "pi", "baseUrl": "https://example.com", "env": {"OPENAI_API_KEY": False}}, ["example.com:443"], {}),
        (
            {"driver": "claude", "baseUrl": "http://example.com", "fallbacks": [{"driver": "codex"}]},
            ["example.com:80", OPENAI],
            {"openai": [OPENAI]},
        ),
    ],
)
def test_a_driver_is_allowed_its_provider_and_each_key_is_bound_to_its_own(settings, domains, keys):
    assert provided(settings) == (domains, keys)


def test_a_stored_secret_wins():
    stored = (Credential("ANTHROPIC_API_KEY", "ai", (ANTHROPIC,), "stored"),)

    assert provided({"driver": "claude"}, stored=stored) == ([ANTHROPIC], {"stored": [ANTHROPIC]})


def test_without_a_key_the_hosts_of_a_login_are_allowed():
    assert set(provided({"driver": "codex"}, host={})[0]) == {OPENAI, "chatgpt.com:443", "auth.openai.com:443"}
