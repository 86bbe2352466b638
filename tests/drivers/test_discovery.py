import json

import pytest

from clawmini.agents.drivers import DRIVERS, discovery
from clawmini.config.territory import Territory

PI = DRIVERS["pi"]


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def node(folder, version="22.1.0"):
    return program(folder / "node", f"#!/bin/sh\necho v{version}\n")


def package(modules, name, *needs):
    program(modules / name / "package.json", json.dumps({"name": name, "dependencies": dict.fromkeys(needs, "*")}))
    return program(modules / name / "dist" / "cli.js", "#!/usr/bin/env node\n")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def find(home, path="", **options):
    return discovery.find(PI, variables={"HOME": str(home), "PATH": str(path)}, **options)


@pytest.mark.parametrize(
    "prefix",
    [".nvm/versions/node/v22.1.0", ".local", f".volta/tools/image/packages/{PI.package}", ".bun", "named in npmrc"],
)
def test_a_cli_is_found_with_no_path_and_only_its_own_files_are_shown(tmp_path, prefix):
    (tmp_path / ".npmrc").write_text("prefix=~/named in npmrc\n")
    modules = tmp_path / prefix / "lib" / "node_modules"
    entry = package(modules, PI.package, "needed", "absent")
    package(modules, "needed", "deeper", PI.package)
    package(modules, "deeper")
    package(modules, "unrelated")
    link(tmp_path / prefix / "bin" / "pi", entry)
    node(tmp_path / "old", "12.0.0")
    fit = node(tmp_path / ".nvm/versions/node/v22.1.0/bin")

    found = find(tmp_path, tmp_path / "old")

    assert found.argv == [str(fit), str(entry)]
    assert set(found.programs.files) == {modules / PI.package, modules / "needed", modules / "deeper", fit}
    assert found.programs.folders == (fit.parent,)


def test_pnpms_launcher_and_links_are_followed(tmp_path):
    pnpm = tmp_path / ".local/share/pnpm"
    own, needed = (pnpm / "global/node_modules/.pnpm" / name / "node_modules" for name in ("pi@1", "needed@1"))
    entry = package(own, PI.package, "needed")
    package(needed, "needed")
    link(own / "needed", needed / "needed")
    program(pnpm / "pi", f'#!/bin/sh\nexec node  "$basedir/{entry.relative_to(pnpm)}" "$@"\n')
    fit = node(pnpm)

    assert set(find(tmp_path).programs.files) == {own, needed, fit}


def test_nothing_that_an_agent_can_write_is_taken(tmp_path):
    theirs = tmp_path / "agent"
    territory = Territory({theirs})
    planted = program(theirs / "bin" / "pi", "#!/bin/sh\n")
    link(tmp_path / ".local/bin/pi", planted)
    real = program(tmp_path / "bin" / "pi", "#!/bin/sh\n")

    assert find(tmp_path, planted.parent, territory=territory).argv == [str(real)]
    assert find(tmp_path, program=planted, territory=territory) is None
    assert find(tmp_path, program=tmp_path / "missing") is None
