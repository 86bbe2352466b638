"""A driver is its module, its name in one list, and its template."""

import subprocess
import sys

from clawmini.agents.drivers import DRIVERS
from clawmini.config import documents
from clawmini.config.agents import SHIPPED_TEMPLATES


def test_each_driver_has_the_name_of_its_module_and_a_template():
    for name, driver in DRIVERS.items():
        assert driver.name == name
        assert documents.read(SHIPPED_TEMPLATES / name / "settings.json").data["driver"] == name


def test_what_every_start_loads_brings_no_driver():
    code = "import sys, clawmini.api.hook, clawmini.service.admin.setup; print(*sys.modules)"
    assert "clawmini.agents.drivers" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
