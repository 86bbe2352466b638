"""A save that waits for a server must not undo what was written into the file in that time."""

import json
import shlex
from urllib.parse import urlencode

from clawmini.config.versions import version_of
from tests.support import mcp_server
from tests.support.visitor import Visitor


def test_a_tool_that_is_denied_while_the_new_server_starts_stays_denied(shared, tmp_path):
    file, by_hand = shared.folder / "integrations.json", tmp_path / "by-hand.json"
    server = mcp_server.entry(tmp_path / "server")
    for path, denied in ((file, ["send_email"]), (by_hand, ["send_email", "search"])):
        path.write_text(json.dumps({"integrations": {"mail": {**server, "deniedTools": denied}}}))
    editing = "; ".join(
        map(shlex.join, (["cp", str(by_hand), str(file)], ["exec", server["command"], *server["args"]]))
    )
    form = {"key": "mail", "replace": "on", "version": version_of(file), "command": shlex.join(["sh", "-c", editing])}

    refusal = Visitor(shared).log_in().ask("POST", "/connections/add-integration", urlencode(form))

    assert file.read_text() == by_hand.read_text()
    assert "changed meanwhile" in refusal.json["error"]
