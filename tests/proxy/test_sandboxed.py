"""Real programs in the real sandbox, with the relay and the variables as a turn has them."""

import ast
import importlib.util
import io
import json
import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from clawmini.sandbox import bubblewrap, programs
from clawmini.sandbox.bubblewrap import Mount
from clawmini.sandbox.egress import relay
from tests.proxy.rig import HOST, SECRET, WAIT

PYTHON = bubblewrap.python_inside()[0]
CLIENTS = (programs.Program(("curl",), "curl", ">=8"), programs.Program(("npm",), "nodejs", ">=22"))
# As a public site is reached, as one with a secret is, and without TLS.
WAYS = pytest.mark.parametrize(("scheme", "is_read"), [("https", False), ("https", True), ("http", False)])


@pytest.fixture(scope="module")
def prefixes():
    """Where the clients lie that the system's folders lack. Those come from conda-forge if need be."""
    found = {Path(programs.require(program, print)).parents[1] for program in CLIENTS}
    return [prefix for prefix in found if not prefix.is_relative_to("/usr") and prefix != Path("/")]


@pytest.fixture
def inside(proxy, tmp_path, prefixes):
    def run(script, *shown, with_relay=True, **variables):
        egress = proxy.egress or proxy.start().egress
        mounts = [Mount(egress.support, "/run/network"), Mount(egress.folder, "/run/turn")]
        mounts += [Mount(egress.support / "hosts", "/etc/hosts"), *(Mount(path, str(path)) for path in shown)]
        mounts += [Mount(prefix, str(prefix)) for prefix in prefixes]
        search_path = ":".join([bubblewrap.SEARCH_PATH, *(f"{prefix}/bin" for prefix in prefixes)])
        env = {"PATH": search_path, "HOME": "/tmp", **egress.variables("/run/network"), **variables}
        argv = [*(egress.relay("/run/network", "/run/turn") if with_relay else []), "/bin/sh", "-ec", script]
        launch = bubblewrap.launch(programs.require(programs.BUBBLEWRAP, print), argv, env, mounts, "/tmp", ())
        (tmp_path / "options").write_bytes(launch.hidden)
        command = ["/bin/sh", "-c", 'exec "$@" 3<"$0"', tmp_path / "options", *launch.argv]
        done = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=WAIT)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def files(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


@pytest.fixture
def url(proxy, scheme, is_read):
    if is_read:
        proxy.gate.keep_secret(HOST)
    return f"{scheme}://{HOST}/files"


@WAYS
def test_curl_downloads_and_uploads(inside, files, url, plain, secure):
    data = os.urandom(3_000_000)
    (files / "big").write_bytes(data)
    inside(f"curl -sSf -o big {url}/big; curl -sSf --data-binary @big {url.removesuffix('files')}up")
    assert [each.body == data for each in (*plain.seen, *secure.seen)] == [False, True]


@WAYS
def test_git_clones(inside, files, url, tmp_path):
    script = f"""git init -q -b main . && echo hello > note && git add note
        git -c user.name=a -c user.email=a@example.com commit -qm First
        git clone -q --bare . {files}/repo && git -C {files}/repo update-server-info"""
    (tmp_path / "source").mkdir()
    subprocess.run(script, shell=True, cwd=tmp_path / "source", env={"PATH": os.environ["PATH"]}, check=True)
    assert inside(f"git clone -q {url}/repo; cat repo/note") == "hello\n"


@WAYS
def test_pip_installs(inside, files, url):
    (files / "tiny").mkdir()
    with zipfile.ZipFile(files / "tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "hello")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    pip = Path(importlib.util.find_spec("pip").origin).parent
    options = f"-q --disable-pip-version-check --target here --index-url {url}"
    options += f" --trusted-host {HOST}" if url.startswith("http:") else ""
    script = f"{PYTHON} -m pip install {options} tiny; cat here/tiny.py"
    assert inside(script, pip, PYTHONPATH=str(pip.parent)) == "hello"


@WAYS
def test_npm_installs(inside, files, url):
    manifest = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"{url}/tiny.tgz"}}
    (files / "tiny").write_text(json.dumps({"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}))
    with tarfile.open(files / "tiny.tgz", "w:gz") as archive:
        member = tarfile.TarInfo("package/package.json")
        member.size = len(json.dumps(manifest))
        archive.addfile(member, io.BytesIO(json.dumps(manifest).encode()))
    options = f"--fetch-retries 0 --no-audit --no-update-notifier --registry {url}/"
    script = f"mkdir app; cd app; npm install {options} tiny >&2; cat node_modules/tiny/package.json"
    assert json.loads(inside(script)) == manifest


def test_curl_and_git_show_why_they_were_refused(inside):
    script = "curl -s http://example.com; curl -sv https://example.com 2>&1 || git clone http://example.com/a 2>&1 || :"
    assert inside(script).count("is not among the sandbox's allowed domains") == 3


def test_loopback_leads_to_a_server_inside_to_a_listed_port_or_to_a_403(inside, proxy, plain):
    proxy.gate.domains += [
        "localhost:13128",
        "127.0.0.1:8001",
        "127.0.0.1:8002",
    ]  # The first is the relay's usual port.
    proxy.routes |= dict.fromkeys((13128, 8001), plain.server_port)
    key = proxy.gate.keep_secret("127.0.0.1:8001")
    script = f"""
        echo inner > note; {PYTHON} -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 &
        until curl -s --noproxy '*' -o /dev/null 127.0.0.1:8000; do sleep 0.02; done
        curl -s -w '%{{http_code}} ' -o /dev/null {HOST} -o one localhost:8000/note -o /dev/null localhost:8003
        curl -s --proxytunnel -o two 127.0.0.1:8000/note
        for port in localhost:13128 127.0.0.1:8001 127.0.0.1:8002; do
            curl -s --noproxy '*' -w '%{{http_code}} ' -o /dev/null -H 'Authorization: {key}' $port
        done
        cat one two
    """
    assert inside(script).split() == ["200", "200", "403", "200", "200", "502", "inner", "inner"]
    assert [each.headers["Authorization"] for each in plain.seen] == [None, key, SECRET]
    assert [each[0] for each in proxy.decided if not each[1]] == ["localhost:8003"]


def test_nonsense_sent_to_the_relay_gets_a_400(inside):
    script = f"""{PYTHON} -IS - <<'END'
import os, socket
heads = [b"GET / HTTP/1.1\\nHost: a\\n\\n", b"CONNECT localhost:x HTTP/1.0\\r\\n\\r\\n"]
for nonsense in (b"hello\\n\\n", b"\\x16\\x03\\x01", *heads):
    with socket.create_connection(("127.0.0.1", int(os.environ["HTTP_PROXY"].rpartition(":")[2]))) as relay:
        relay.sendall(nonsense)
        print(relay.makefile().read().split()[1])
END"""
    assert inside(script).split() == ["400"] * 4


def test_the_command_starts_as_it_would_without_the_relay_which_holds_none_of_its_pipes(inside):
    script = (
        "env | sort; grep -E '^Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd; exec cat /proc/$$/task/$$/children"
    )
    assert inside(script, LANG="C", ODD="a=\n") == inside(script, with_relay=False, LANG="C", ODD="a=\n")
    script = f"""trap '' TERM; kill 0; curl -sf -o /dev/null {HOST}
        for process in /proc/[0-9]*; do
            [ $process = /proc/1 ] || ! grep -qs clawmini_[r]elay $process/cmdline || readlink $process/fd/[012]
        done"""
    assert inside(script).split() == ["/dev/null"] * 3


def test_the_relay_is_written_for_an_old_python():
    assert ast.parse(Path(relay.__file__).read_text(), feature_version=(3, 8)).body
