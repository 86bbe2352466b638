"""Every page that a link leads to, in a workspace with secrets and an agent that writes HTML."""

import html
import json
import re

from tests.chats.shared import Chat
from tests.support.visitor import Visitor

SECRET = "hunter2-hunter2-hunter2"
HOSTILE = "<img src=x><script>alert(1)</script>"


def test_no_page_has_a_secret_or_an_agents_html(claw):
    claw.add_agent("keeper", "cat", env={"API_KEY": SECRET})
    server = {"command": "false", "args": [f"--key={SECRET}"], "env": {"TOKEN": SECRET}}
    (claw.folder / "integrations.json").write_text(json.dumps({"integrations": {"notes": server}}))
    chat = Chat(claw)
    (chat.directory / "<img src=x>").write_text(HOSTILE)
    claw.ask(f"run-host --file 'f=<img src=x>' -- --command '{HOSTILE} {{{{f}}}}'", chat.id)
    chat.reply(f"echo '{HOSTILE}'")
    claw.reply(SECRET, "keeper")

    visitor = Visitor(claw).log_in()
    visitor.headers["Cookie"] += "; debug=on"
    pages, ahead = {}, ["/approvals", f"/chats/{chat.id}"]
    while ahead:
        if (path := ahead.pop()) not in pages:
            pages[path] = visitor.ask("GET", path, Accept="text/html")
            ahead += map(html.unescape, re.findall(r'<a [^>]*href="(/(?!files/)[^"#]*)', pages[path].text))
    assert any("&lt;script&gt;alert" in page.text for page in pages.values())
    assert [path for path, page in pages.items() if re.search(f"{SECRET}|<img src=x|<script>", page.text)] == []
    assert [path for path, page in pages.items() if page.status >= 500] == []
