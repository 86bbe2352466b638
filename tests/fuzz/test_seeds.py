"""The fuzzer's targets still fit the product, and their seeds still get past the first check."""

import json

import pytest

from clawmini.config.source import SettingsSource
from tests.fuzz import targets
from tests.fuzz.oracles import one_file_replaced
from tests.fuzz.targets import bundles, imports, settings


@pytest.mark.parametrize("name", targets.NAMES)
def test_every_seed_meets_its_targets_oracle(name, tmp_path):
    target = targets.load(name)
    run, seeds = target.prepare(tmp_path), targets.seeds_of(target)
    assert seeds
    for seed in seeds:
        run(seed)


def test_the_settings_seeds_are_good_files(tmp_path):
    workspace = settings.workspace_in(tmp_path)
    for seed in targets.seeds_of(settings):
        with one_file_replaced(workspace.folder, seed, settings.FILES):
            source = SettingsSource(workspace)
            assert [*source.current().problems, *source.chat("main").problems] == []


def test_the_bundle_seeds_are_played(tmp_path):
    played = map(bundles.prepare(tmp_path), targets.seeds_of(bundles))
    assert sum(len(json.loads(steps or "[]")) for steps in played) > 70


def test_the_import_seeds_are_imported(tmp_path):
    counts = list(map(imports.prepare(tmp_path), targets.seeds_of(imports)))
    assert all(
        any(getattr(it, kind) for it in counts) for kind in ("lines", "sessions", "jobs", "requests", "channels")
    )
