"""A driver is its module, its name in one list, and its template."""

import subprocess
import sys

from clawmini.agents.drivers import DRIVERS
from clawmini.config import documents
from clawmini.config.agents import SHIPPED_TEMPLATES
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.service.subagents import subagent_views


def test_each_driver_has_the_name_of_its_module_and_a_template():
    for name, driver in DRIVERS.items():
        assert driver.name == name
        assert documents.read(SHIPPED_TEMPLATES / name / "settings.json").data["driver"] == name


def test_what_every_start_loads_brings_no_driver():
    code = "import sys, clawmini.api.hook, clawmini.service.admin.setup; print(*sys.modules)"
    assert "clawmini.agents.drivers" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_a_missing_search_program_is_named_with_the_clis_that_need_it(tmp_path, monkeypatch):
    workspace = Workspace(tmp_path.resolve())
    for name in ("claude", "opencode", "pi"):
        documents.edit(workspace.agent_file(name), {("driver",): name})
    monkeypatch.setattr(subagent_views, "SEARCH_PATH", str(tmp_path))

    assert subagent_views._missing_programs(SettingsSource(workspace).current()) == [
        "Without the package ripgrep, opencode and pi cannot search. Install it.",
        "Without the package fd-find, pi cannot search. Install it.",
    ]
