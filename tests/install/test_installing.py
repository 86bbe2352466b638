"""The ways in which clawmini reaches a machine.

pip really builds and installs it. The dependencies that it declares, and no others, are lent by the venv of the tests,
into which `scripts/install` has fetched them.
"""

import contextlib
import importlib.metadata
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from clawmini.agents.drivers import DRIVERS
from tests.onboarding.machine import KEY, PLACES_OF_CLIS, install_fake_claude
from tests.support.installation import Installation
from tests.terminal.pseudo_terminal import CTRL_D, ENTER, Terminal

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).parents[2]
REQUEST = "clawmini-lite request promote-file --file f=hello.txt -- {{f}}"
FORBIDDING_BWRAP = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n"


def run(*command, cwd, env=None, stdin="", code=0):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, input=stdin, capture_output=True, text=True, check=False
    )
    assert done.returncode == code, f"{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def copy_of_tracked_files(target):
    """With the new files that git does not ignore, so that a change can be tested before it is committed."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.stdout.split("\0"):
        if (CHECKOUT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, target / name)
    return target


def declared_dependencies(folder):
    """Fill a folder with links to what pyproject.toml asks for, and to what that asks for in turn."""
    folder.mkdir()
    wanted = [
        (line, "") for line in tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    ]
    for line, asked_with in wanted:
        requirement = Requirement(line)
        if requirement.marker and not requirement.marker.evaluate({"extra": asked_with}):
            continue
        found = importlib.metadata.distribution(requirement.name)
        further = {(line, extra) for line in found.requires or () for extra in ("", *requirement.extras)}
        wanted += further.difference(wanted)
        for name in {file.parts[0] for file in found.files} - {"..", "__pycache__", *os.listdir(folder)}:
            (folder / name).symlink_to(found.locate_file(name))
    return folder


def python_that_lends(dependencies):
    """A script to stand for Python. Each .venv that it makes sees the dependencies."""
    python, packages = (
        shlex.quote(os.path.realpath(sys.executable)),
        "lib/python{}.{}/site-packages".format(*sys.version_info),
    )
    return f"""#!/bin/sh
[ "$1 $2" = "-m venv" ] || exec {python} "$@"
{python} "$@" && echo {shlex.quote(str(dependencies))} >.venv/{packages}/lent.pth
"""


def user_environment(**more):
    ours = ("CLAW", "PYTHON", "VIRTUAL_ENV", "GIT_DIR", "GIT_INDEX", "GIT_WORK", "COLUMNS", "LINES")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    # Compiling the tools that build the wheel would take longer than building it.
    return {**kept, "LANG": "C.UTF-8", "PIP_COMPILE": "0", "CLAWMINI_WEB_PORT": "0", **more}


def bare_machine(tmp_path):
    """A user with no agent CLI in their home or on their PATH. Their caches and pip's settings are kept."""
    home = tmp_path / "home"
    for kept in (".cache", ".pip", ".config/pip", ".condarc"):
        (home / kept).parent.mkdir(parents=True, exist_ok=True)
        if (Path.home() / kept).exists():
            (home / kept).symlink_to(Path.home() / kept)
    env = user_environment(PATH=str(bare_path(tmp_path / "bin")), HOME=str(home))
    return {name: value for name, value in env.items() if name not in PLACES_OF_CLIS}


def bare_path(folder):
    """A PATH with the system's programs and a Python, and without Redis, bubblewrap, clawmini or an agent CLI."""
    folder.mkdir()
    (folder / "python3").write_text(python_that_lends(declared_dependencies(folder.with_name("lent"))))
    (folder / "python3").chmod(0o755)
    for program in (path for system in ("/usr/bin", "/bin") for path in Path(system).iterdir()):
        if (
            not program.name.startswith(("python", "redis", "valkey", "bwrap", "clawmini"))
            and program.name not in DRIVERS
        ):
            link = folder / program.name
            if not link.is_symlink():
                link.symlink_to(program)
    return folder


def do_the_main_job(chat, clawmini, workspace, env):
    secret = workspace / ".clawmini/settings.json"
    asked = chat(f"cat hello.txt\ntest -e '{secret}' || echo confined\n{REQUEST}\n").stdout
    assert "Hello from inside the sandbox.\nconfined\n" in asked
    assert not (workspace / "shared").exists()
    assert "Exit Code: 0" in chat(f"/approve {re.search(r'Request ID: (.{6})', asked)[1]}\n").stdout
    assert (workspace / "shared/hello.txt").read_text() == "Hello from inside the sandbox.\n"
    assert "intact" in run(clawmini, "audit", "verify", cwd=workspace, env=env).stdout


def follow_the_readmes_quick_start(copy, env):
    commands, typed, afterwards = re.findall(r"```\w+\n(.*?)```", (copy / "README.md").read_text(), re.DOTALL)[:3]
    with Terminal(["sh", "-c", commands.splitlines()[0]], copy, env) as terminal:
        # A CLI in /usr/local/bin is found whatever the PATH. It is offered then, but never started.
        if terminal.expect(r"Made a workspace|(?=Which of these)", seconds=600)[0] == "":
            terminal.answer_menu("Which of these", "shell")
        terminal.expect(r"^>", seconds=600)
        for line in typed.splitlines():
            if line.startswith("/approve"):
                line = line.replace("ID", terminal.expect(r"Request (\w{6}): ")[1])
            terminal.type(line, ENTER)
        terminal.expect("Copied to")
        terminal.type(CTRL_D)
        assert terminal.process.wait() == 0
    assert (copy / "workspace/shared/note.txt").read_text() == f"hello from {copy}/workspace/main\n"
    shown = run("sh", "-ec", afterwards, cwd=copy, env=env).stdout
    assert re.search(r"request \w{6} approved\n[\s\S]*The log is intact[\s\S]*has stopped", shown)


def test_scripts_start_from_a_fresh_copy_as_in_the_readme_and_with_and_without_namespaces(tmp_path):
    copy = copy_of_tracked_files(tmp_path / "mon café")
    env, programs = bare_machine(tmp_path), tmp_path / "bin"
    start, workspace = copy / "scripts/start", copy / "workspace"
    try:
        do_the_main_job(
            lambda lines: run(start, cwd=tmp_path, env=env, stdin=lines), copy / ".venv/bin/clawmini", workspace, env
        )
        assert "Installing" not in run(start, cwd=copy, env=env).stderr
        assert "Usage: scripts/start" in run(start, "--help", cwd=copy, env=env).stdout
        assert "only for a new" in run(start, "--environment", "none", cwd=copy, env=env, code=1).stderr
        Installation(workspace).close()
        shutil.rmtree(workspace)

        follow_the_readmes_quick_start(copy, env)
        shutil.rmtree(workspace)

        install_fake_claude(programs)
        with Terminal([start], copy, env) as terminal:
            terminal.answer_menu("Which of these", "claude")
            terminal.answer_menu("How should claude", "paste")
            terminal.expect("not shown")
            terminal.type_hidden(KEY)
            terminal.expect(r"I am a fake[\s\S]*Your assistant[\s\S]*^>", seconds=120)
            terminal.type("Who are you?", ENTER)
            terminal.expect("● I am a fake")
        Installation(workspace).close()
        shutil.rmtree(workspace)

        (programs / "bwrap").write_text(FORBIDDING_BWRAP)
        (programs / "bwrap").chmod(0o755)
        refused = run(start, cwd=copy, env=env, stdin="y\ntouch ran\n", code=1)
        assert len(re.findall(r"^ +sudo .*sysctl", refused.stderr, re.MULTILINE)) == refused.stderr.count("sudo") == 1
        assert not (workspace / "main/ran").exists()

        for answer in ("", "y"):
            with Terminal([start], copy, env) as terminal:
                terminal.expect(r"sudo [\s\S]*Go without a sandbox\?", seconds=120)
                terminal.type(answer, ENTER)
                if answer:
                    terminal.expect(r"the agent main is unconfined[\s\S]*^>", seconds=120)
                    terminal.type("echo $((6*7))", ENTER)
                    terminal.expect("● 42")
                    terminal.type(CTRL_D)
                assert terminal.process.wait() == (0 if answer else 1)
    finally:
        Installation(workspace).close()


def built_wheel(source, env):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", source.parent, source, cwd=source.parent, env=env)
    return next(source.parent.glob("clawmini-*.whl"))


def git_url(source, env):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), (*identity, "commit", "--no-verify", "-m", "Copy")):
        run("git", *command, cwd=source, env=env)
    return f"git+{source.as_uri()}"


def test_installed_outside_the_checkout_from_a_wheel_or_from_git_it_does_the_main_job(tmp_path):
    """The second way finds nothing of clawmini left by the first."""
    venv, env = tmp_path / "venv", user_environment()
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path, env=env)
    pip, clawmini = (sys.executable, "-m", "pip", "--python", venv / "bin/python"), venv / "bin/clawmini"
    (packages,) = venv.glob("lib/python*/site-packages")
    (packages / "lent.pth").write_text(f"{declared_dependencies(tmp_path / 'lent')}\n")

    for package in (built_wheel, git_url):
        source = copy_of_tracked_files(tmp_path / package.__name__ / "source")
        run(*pip, "install", "-c", source / "constraints.txt", package(source, env), cwd=tmp_path, env=env)
        shutil.rmtree(source)

        with contextlib.closing(Installation(source.with_name("mon café"))) as claw:
            run(clawmini, "init", cwd=claw.root, env=env)
            do_the_main_job(
                lambda lines: run(clawmini, "chat", cwd=claw.root, env=env, stdin=lines), clawmini, claw.root, env
            )
        searching = "from clawmini.service.agent_side import manual; print(manual.search('ask mode'))"
        assert "- skills: " in run(venv / "bin/python", "-c", searching, cwd=tmp_path, env=env).stdout
        ours = {path.name for path in packages.glob("clawmini*") if path.suffix != ".dist-info"}
        assert ours == {"clawmini", "clawmini_cli", "clawmini_workers"}
        assert not any((packages / name).exists() for name in ("cli", "workers", "tests"))

        for folder in packages.glob("clawmini*"):
            shutil.rmtree(folder)
        clawmini.unlink()
