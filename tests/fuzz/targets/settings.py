"""Each file that users write, front matter included, through the loader of all settings."""

import json

from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from tests.fuzz.oracles import check_message, may_be_refused, one_file_replaced

FILES = {
    "settings.json": {
        "chats": {"defaultId": "main"},
        "timezone": "Europe/Zurich",
        "environments": {"./": "bubblewrap", "./trusted": "none", "./builds": "box"},
        "defaultAgent": {"env": {"TONE": "très chaud", "KEY": True}},
        "routers": ["./route.sh", {"use": "@clawmini/session-timeout", "with": {"timeout": "2h", "prompt": "Sum up"}}],
        "maySpawn": {"main": ["main"]},
        "readGrants": {"main": ["main"]},
        "observers": {"site": {"kind": "git", "path": "~/site", "ignoreEmails": ["robot@example.com"]}},
        "web": {"publicUrl": "https://claw.example.com", "port": 8081},
        "api": {"host": "127.0.0.1", "port": 3000},
        "healthcheckUrl": "https://example.com/ping",
    },
    "agents/main/settings.json": {
        "driver": "claude",
        "directory": "./main",
        "timeout": "10m",
        "env": {"MODEL": "large", "GREETING": "Grüße"},
        "fallbacks": [{"driver": "pi", "baseUrl": "http://localhost:11434/v1", "env": {"MODEL": "q"}, "retries": 2}],
    },
    "agents/other/settings.json": {"extends": "shell", "commands": {"new": "echo «né»", "getSessionId": "jq -r .s"}},
    "chats/main/settings.json": {"defaultAgent": "main", "routers": ["./café.sh"]},
    "policies.json": {
        "policies": {"deploy": {"command": "/bin/echo", "args": ["--prod", "é"], "timeout": "5m"}, "run-host": False},
        "actions": {"test": {"description": "Test", "execute": {"environment": "sandbox", "command": "make test"}}},
    },
    "permissions.json": {
        "rules": [{"command": "git push", "action": "stage", "passthrough": ["--dry-run", ["-n", "é"]]}],
        "dynamic": "ask",
        "projects": {"main": {"rules": [{"command": "rm -rf", "action": "deny"}]}},
    },
    "sandbox.json": {
        "network": {"allowedDomains": ["example.com", "*.example.com", "127.0.0.1:11434"]},
        "filesystem": {"allowRead": ["/srv/notes"], "allowWrite": ["/srv/boîte"]},
        "sandbox": {
            "exposeEnv": ["EDITOR"],
            "maxMemoryMiB": 2000,
            "requestPolicies": [
                {"destination": "api.example.com:443", "allow": [{"methods": ["GET"], "pathPrefixes": ["/v1"]}]}
            ],
        },
        "projects": {"main": {"network": {"allowedDomains": ["files.example.com:8443"]}}},
    },
    "integrations.json": {
        "integrations": {
            "notes": {"command": "notes", "args": ["-y"], "env": {"TOKEN": True}, "deniedTools": ["delete*"]},
            "remote": {"url": "https://mcp.example.com/mcp", "headers": {"X-User": "ann"}, "timeout": 30},
            "home": {"calendar": {"ics": "/srv/home.ics", "remindBefore": "10m"}},
            "mail": {
                "mail": {
                    "address": "z@example.com",
                    "senderName": "Z\u200cë",
                    "imap": "example.com",
                    "smtp": "example.com",
                }
            },
        }
    },
    "skills.json": {
        "turns": {"hourly": {"skills": ["observations", "notify"]}},
        "agents": {"main": {"chat": {"skills": ["*", "!run-host"], "persona": "brief"}}},
    },
    "environments/box/env.json": {"prefix": "box run {ENV_ARGS}", "envFormat": "--env {key}", "env": {"A": "é"}},
    "adapters/telegram/config.json": {"botToken": "123456:" + "a" * 35, "authorizedUserId": "123456789"},
    "adapters/discord/config.json": {"botToken": "a" * 24 + ".bbbbbb." + "c" * 27, "authorizedUserId": "1" * 18},
    "adapters/discord/state.json": {"channelChatMap": {"1234": {"chatId": "work", "requireMention": True}}},
    "agents/main/settings.yaml": "driver: claude  # The CLI\ntimeout: 600\nenv:\n  MODEL: large\n  WHO: Zoë\n",
    "sandbox.yaml": "network:\n  allowedDomains:\n    - example.com\nsandbox: {maxProcesses: 100}\n",
    "templates/skills/changelog/SKILL.md": "---\nname: changelog\ndescription: Sum up the café's commits.\n"
    "allowed-tools: Read, Bash(git log *)\n---\n\nRead the log.\nGroup the changes.\n",
    "profiles/librarian.md": "---\nname: librarian\ndescription: Finds Zoë's notes\ntools: read, grep\n"
    "model: small\n---\nSearch the notes.\n",
    "personas/brief.md": "Be brief, s'il vous plaît.\nUse no lists.\n",
    "commands/greet.md": "Say «bonjour».\nThen stop.\n",
}
TEXTS = {name: it if isinstance(it, str) else json.dumps(it, ensure_ascii=False) for name, it in FILES.items()}
SEEDS = [f"{name}\n{text}" for name, text in TEXTS.items()]
_ALWAYS_THERE = {
    "settings.json": '{"environments": {"./": "bubblewrap", "./builds": "box"}, "researchProfiles": true}',
    "agents/main/settings.json": '{"commands": {"new": "true"}}',
    **{
        name: TEXTS[name] for name in ("environments/box/env.json", "personas/brief.md", "adapters/discord/config.json")
    },
}


def workspace_in(folder):
    workspace = Workspace(folder)
    for name, text in _ALWAYS_THERE.items():
        (workspace.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.folder / name).write_text(text)
    return workspace


def prepare(folder):
    workspace = workspace_in(folder)

    def run(data):
        with one_file_replaced(workspace.folder, data, FILES) as path, may_be_refused():
            if path:
                source = SettingsSource(workspace)
                for problem in (*source.current().problems, *source.chat("main").problems):
                    check_message(problem.message)
                assert all(watched.kind for watched in source.current().watched.values())
                (source.expansion("greet") or "").encode()

    return run
