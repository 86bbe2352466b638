"""A user's machine with a fake agent CLI on it, which is found before any real one."""

# ruff: noqa: E501

import http.server
import os
import threading
from pathlib import Path

from clawmini.agents.drivers import discovery
from tests.support.installation import CLAWMINI
from tests.terminal.pseudo_terminal import Terminal

KEY = "sk-test-0123456789abcdef"
PLACES_OF_CLIS = {variable for variable, _, _ in (*discovery._PLACES, *discovery._LAST_PLACES)}

_FAKE_CLAUDE = r"""#!/bin/sh
if [ "$1 $2" = "auth login" ]; then
    [ -t 0 ] && [ -t 1 ] && echo "On a terminal of $(stty size)"
    [ ! -e during-login ] || . ./during-login
    printf 'Open https://example.com/login\033]52;c;eA==\007 and paste the code: '
    read -r code
    [ "$code" = good ] || exit 3
    mkdir -p ~/.claude && echo '{"token": "t"}' >~/.claude/.credentials.json
    exit
fi
prompt=$(cat)
say() { echo '{"type":"stream_event","event":{"type":"content_block_delta","delta":{"type":"text_delta","text":"'"$1"'"}}}'; }
echo '{"type":"system","subtype":"init","session_id":"11111111-1111-4111-8111-111111111111"}'
if [ -z "$ANTHROPIC_API_KEY" ] && [ ! -e ~/.claude/.credentials.json ] || [ -e refuse ]; then
    echo '{"type":"result","subtype":"success","is_error":true,"api_error_status":401,"result":"Invalid API key"}'
    exit 1
fi
if [ "$prompt" = slowly ]; then
    echo '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"t","name":"Bash","input":{"command":"ls -l"}}]}}'
    until [ -e finish ]; do say 'so far '; sleep 0.1; done
fi
echo "$* key=$ANTHROPIC_API_KEY server=$ANTHROPIC_BASE_URL" >called
echo '{"type":"result","subtype":"success","result":"I am a fake."}'
"""


def install_fake_claude(folder):
    folder.mkdir(exist_ok=True)
    (folder / "claude").write_text(_FAKE_CLAUDE)
    (folder / "claude").chmod(0o755)


def with_fake_claude(installation, tmp_path):
    install_fake_claude(tmp_path / "bin")
    (tmp_path / "home").mkdir()
    installation.env.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    installation.env |= {"HOME": str(tmp_path / "home"), "PATH": f"{tmp_path / 'bin'}{os.pathsep}/usr/bin:/bin"}
    return installation


def on_terminal(installation, *arguments, **env):
    return Terminal([CLAWMINI, *arguments], installation.root, {**installation.env, **env})


class Site(http.server.ThreadingHTTPServer):
    """A web server on loopback that answers 200 to everything."""

    def __init__(self):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.destination = f"127.0.0.1:{self.server_port}"
        self.fetch = f"curl -s --noproxy '' -o /dev/null -w 'status %{{http_code}}\\n' http://{self.destination}/"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)
