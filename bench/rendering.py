"""A whole turn of `rendered-fetch` in the sandbox, against a bare Playwright script with the same Chromium."""

import contextlib
import http.server
import json
import subprocess
import sys
import threading
from collections.abc import Iterator

from bench.measurements import Row
from bench.rig import medians, running
from clawmini.sandbox.browser import parts

_PAGE = b"""<title>Prices</title><body><script>
fetch("/data").then((answer) => answer.json()).then((count) => {
  document.body.innerHTML = [...Array(count).keys()].map((n) => `<p>Tea ${n} <a href="/${n}">Buy</a>`).join("");
});
</script>"""

# It knows what to wait for, which `rendered-fetch` cannot.
_BARE = """
import sys
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=sys.argv[1]).new_page()
    page.goto(sys.argv[2])
    page.wait_for_selector("a")
    print(page.inner_text("body"), page.eval_on_selector_all("a", "links => links.map(link => link.href)"))
"""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"100" if self.path == "/data" else _PAGE)

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def _server() -> Iterator[str]:
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def scripted_page() -> Iterator[Row]:
    found = parts.find()
    with _server() as server, running("bubblewrap", {"shell": 'eval "$CLAW_CLI_MESSAGE"'}) as rig:
        rig.workspace.sandbox_file.write_text(json.dumps({"network": {"allowedDomains": [server]}}))
        rig.run("down")
        rig.run("up")
        connection = rig.connect()

        def ours() -> None:
            assert "Tea 99" in connection.send("shell", f"clawmini-lite rendered-fetch http://{server}/")

        def bare() -> None:
            command = [sys.executable, "-c", _BARE, str(found.chromium.path / found.program), f"http://{server}/"]
            assert b"Tea 99" in subprocess.check_output(command)

        figure, baseline = medians(ours, bare, rounds=9)
    yield Row(
        "rendered-fetch, a whole turn", f"{figure:.0f} ms", f"Playwright {baseline:.0f} ms", figure / baseline, 1.5
    )
