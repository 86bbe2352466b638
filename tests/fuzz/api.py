"""schemathesis on the user API of a scratch workspace: `python -m tests.fuzz.api EXAMPLES SEED`, only in the jail."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.fuzz import jail
from tests.openapi.document import FILE
from tests.support.installation import Installation

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"
_ENDLESS = "/(stream|live|typing)$"
_SETTINGS = '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "3xx", "4xx", "503"]\n'


def furnish(claw):
    """One of each thing, by the name of its parameter. Afterwards the agent only says ok."""
    claw.add_policy("show", "echo")
    claw.add_agent("other", "echo ok")
    request = claw.ask("show -- a")
    claw.write(".clawmini/agents/main/settings.json", {"commands": {"new": "echo ok"}})
    claw.run("jobs", "add", "daily", "--cron", "0 9 * * *", "--message", "hello")
    subprocess.run(["git", "init", "-q", claw.root / "site"], check=True)
    claw.configure(observers={"site": {"kind": "git", "path": "site"}})
    feed = str(claw.write("home.ics", "BEGIN:VCALENDAR\nEND:VCALENDAR\n"))
    claw.write(".clawmini/integrations.json", {"integrations": {"home": {"calendar": {"ics": feed}}}})
    return {"chat": "main", "agent": "other", "id": request, "job": "daily", "key": "home", "name": "site"}


def main(examples, seed):
    jail.require()
    claw = Installation(Path("/tmp/workspace")).init("none")
    claw.cold = True
    claw.env["CLAWMINI_WEB_PORT"] = "8080"
    try:
        names = furnish(claw.up())
        token = claw.api("POST", "/api/tokens", {"name": "the-fuzzers-own"}, status=None)[1]["token"]
        settings = claw.write("schemathesis.toml", _SETTINGS)
        command = [Path(sys.executable).with_name("schemathesis"), "--config-file", settings, "run", FILE, "--no-color"]
        command += ["--url", "http://127.0.0.1:8080", "--header", f"Authorization: Bearer {token}"]
        command += ["--checks", CHECKS, "--phases", "coverage,fuzzing", "--max-examples", examples, "--seed", seed]
        command += ["--no-shrink", "--continue-on-failure", "--suppress-health-check", "all", "--warnings", "off"]
        command += ["--request-timeout", "60", "--exclude-path-regex", _ENDLESS]
        hooks = {"SCHEMATHESIS_HOOKS": "tests.fuzz.api_hooks", "PYTHONPATH": jail.ROOT, "FUZZ_NAMES": json.dumps(names)}
        codes = [
            subprocess.run([*command, *methods], cwd="/tmp", env={**os.environ, **hooks}).returncode
            for methods in (["--exclude-method", "DELETE"], ["--include-method", "DELETE"])
        ]
        logs = "".join(path.read_text() for path in claw.workspace.logs.glob("*"))
        (jail.KEPT / "api-server.log").write_text(logs)
        claw.run("audit", "verify")
        print(f"The log verifies. Tracebacks in {jail.KEPT / 'api-server.log'}: {logs.count('Traceback')}")
        return any(codes) or "Traceback" in logs
    finally:
        claw.close()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
