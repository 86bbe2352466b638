"""The shipped templates, and the persona's files."""

import hashlib
import re

from clawmini.config.source import SettingsSource
from clawmini.service.admin import agent_admin, setup

PERSONA = {"AGENTS.md", "CLAUDE.md", "GEMINI.md", "MEMORY.md", "USER.md"}


def files_of(directory):
    """Without the skills, which every agent gets."""
    files = (path for path in directory.rglob("*") if path.is_file() and path.name != "SKILL.md")
    return {str(path.relative_to(directory)): path.read_text() for path in files}


def test_every_template_resolves_with_its_persona(stopped):
    names = ("claude", "codex", "gemini", "gemini-claw", "opencode", "pi")
    for name in names:
        agent_admin.add(stopped.workspace, name, template=name)
    settings = SettingsSource(stopped.workspace).current()

    assert list(settings.problems) == []
    for name in names:
        assert settings.agent(name).file.driver == name.removesuffix("-claw")
        assert set(files_of(stopped.root / name)) >= PERSONA
    claw = settings.agent("gemini-claw").file
    assert (claw.env["GEMINI_SYSTEM_MD"], claw.api_token_env_var) == ("true", "GEMINI_CLI_CLAW_API_TOKEN")
    assert {".gemini/system.md", claw.subagent_env["GEMINI_SYSTEM_MD"]} < set(files_of(stopped.root / "gemini-claw"))


def test_refresh_restores_instructions_but_keeps_edits_and_memory(stopped):
    stopped.write(".clawmini/agents/main/settings.json", {"extends": "shell", "persona": "assistant"})
    setup.refresh(stopped.workspace)
    main = stopped.root / "main"
    shipped = files_of(main)
    stopped.write("main/AGENTS.md", "my rules")
    stopped.write("main/USER.md", "Ada")
    for name in ("CLAUDE.md", "MEMORY.md"):
        (main / name).unlink()
    del shipped["MEMORY.md"]

    assert "--accept" in stopped.run("agents", "refresh", "main").stderr
    assert files_of(main) == {**shipped, "AGENTS.md": "my rules", "USER.md": "Ada"}
    stopped.run("agents", "refresh", "main", "--accept")
    assert files_of(main) == {**shipped, "USER.md": "Ada"}

    stopped.run("agents", "delete", "main")
    stopped.run("agents", "add", "main", "-t", "pi", "--force")
    assert (main / "USER.md").read_text() == "Ada"

    stopped.write(".clawmini/agents/main/settings.json", {"persona": "asistant"})
    assert "assistant" in stopped.run("agents", "refresh", "main", code=1).stderr
    stopped.run("up", "--dry-run")


def test_agents_with_instructions_of_their_own_keep_them(stopped):
    theirs = {"GEMINI.md": "from TypeScript", ".gemini/system.md": "their prompt", ".gemini/subagent-system.md": "s"}
    for path, content in theirs.items():
        stopped.write(f"old/{path}", content)
    recorded = {path: {"sha": hashlib.sha256(theirs[path].encode()).hexdigest()} for path in list(theirs)[:2]}
    stopped.write(".clawmini/agents/old/installed-files.json", {"files": recorded})
    stopped.write(".clawmini/agents/old/settings.json", {"extends": "gemini-claw"})

    assert "skip" not in {step.action for step in setup.refresh(stopped.workspace)}
    assert "of its own" in stopped.run("agents", "refresh", "old").stderr
    assert files_of(stopped.root / "old") == theirs

    stopped.write("project/CLAUDE.md", "how to build this")
    assert "left out" in stopped.run("agents", "add", "coder", "-t", "opencode", "-d", "project").stderr
    assert files_of(stopped.root / "project") == {"CLAUDE.md": "how to build this"}


def test_debug_evaluates_only_what_the_user_types(claw):
    claw.run("agents", "add", "d", "-t", "debug")
    assert claw.reply("echo $((6*7))", "d") == "[DEBUG] echo $((6*7)):\n```\n42\n```"
    assert re.match(r"\[DEBUG [0-9a-f]{16}\] true", claw.reply("true", "d"))

    claw.run("requests", "reject", claw.ask("promote-file -- x", "d"), "; touch ran")
    claw.settle("d")
    assert "; touch ran" in claw.transcript("d", "agent")[-1]["content"]
    assert not (claw.root / "d/ran").exists()
