"""Limits of the agents' browser, on real Chromium. Its pages come from a server that the agent itself starts."""

import struct

from tests.fuzz.limit_rig import probe, succeeds

_SITE = """
import http.server, os, threading, time

class Site(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        time.sleep(float(self.path.partition("?")[2] or 0))
        super().do_GET()

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site)
open("draft", "w").write(f"http://127.0.0.1:{server.server_port}/page.html")
os.rename("draft", "address")
server.serve_forever()
"""
_START = "python3 serving.py >/dev/null 2>&1 & until [ -e address ]; do sleep 0.1; done; page=$(cat address)"


def _visited(rig, page, script='clawmini-lite rendered-fetch "$page"'):
    """What the script printed, and the agent's directory."""
    directory = rig.claw.root / (chat := rig.chat())
    rig.claw.write(directory / "serving.py", _SITE)
    rig.claw.write(directory / "page.html", f"<!doctype html><body>{page}")
    rig.claw.send("/playwright on", chat)
    return rig.claw.reply(f"{_START}\n{{ {script}; }} 2>&1; true", chat), directory


@probe("BROWSER_COMMAND_BYTES", margin=300)
def command(rig, size):
    with rig.turn() as agent:
        return size * succeeds(agent._call, "browser", {"action": "fetch", "url": "example.com", "text": "a" * size})


@probe("BROWSER_PAGE_CHARACTERS", times=50)
def characters(rig, length):
    said = _visited(rig, "QQQQQQQQQ " * (length // 10))[0]
    return 10 * said.count("QQQQQQQQQ")


@probe("BROWSER_LINKS", times=100)
def links(rig, count):
    return _visited(rig, "".join(f'<a href="/{n}">a</a> ' for n in range(count)))[0].count("\n- a <")


@probe("SCREENSHOT_PIXELS", times=100)
def screenshot(rig, height):
    script = 'clawmini-lite browser open "$page"; clawmini-lite browser screenshot a.png --full'
    said, directory = _visited(rig, f"<style>body {{ margin: 0; height: {height}px }}</style>a", script)
    assert (directory / "a.png").exists(), said
    return struct.unpack(">I", (directory / "a.png").read_bytes()[20:24])[0]


@probe("BROWSER_SECONDS", margin=25, slack=0, times=10)
def slow_page(rig, seconds):
    return seconds * ("QQQ" in _visited(rig, "QQQ", f'clawmini-lite rendered-fetch "$page?{seconds}"')[0])


@probe("BROWSER_SETTLE_SECONDS", margin=3, slack=0, times=6)
def settling(rig, seconds):
    script = f"fetch('/page.html?{seconds}').then(it => it.text()).then(() => document.body.append('QQQ'))"
    said = _visited(rig, f"a<script>{script}</script>")[0]
    assert "QQQ" in said or "had not settled" in said, said
    return seconds * ("QQQ" in said)


@probe("BROWSER_IDLE_SECONDS", lowered=30, margin=25, slack=0, times=1.5)
def idle(rig, seconds):
    """The time counts from the start of the last command, and so includes the start of Chromium."""
    with rig.server_with("BROWSER_IDLE_SECONDS") as other:
        script = f'clawmini-lite browser open "$page" >/dev/null; sleep {seconds}; clawmini-lite browser snapshot'
        return seconds * ("QQQ" in _visited(other, "QQQ", script)[0])


@probe("BROWSER_HEAP_BYTES", margin=128 * 2**20, slack=0, times=8)
def heap(rig, size):
    script = f"kept = Array.from({{length: {size >> 19}}}, () => Array(1 << 16).fill(0.5)); document.body.append('QQQ')"
    said = _visited(rig, f"<script>{script}</script>")[0]
    assert "QQQ" in said or "may use 512 MiB" in said, said
    return size * ("QQQ" in said)
