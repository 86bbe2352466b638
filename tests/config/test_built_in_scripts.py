"""The scripts that are copied into a workspace, and what becomes of them when a module is renamed."""

from clawmini.config.policies import BUILT_INS
from clawmini.service.admin import setup


def test_a_start_replaces_the_scripts_of_an_earlier_version(files):
    earlier = [files.write(f"policy-scripts/{name}", "python -m clawmini.long_gone") for name in BUILT_INS]
    for script in earlier:
        script.chmod(0o755)

    setup.refresh(files.workspace)

    for script in earlier:
        assert script.read_bytes() == (setup._SHIPPED_SCRIPTS / script.name).read_bytes()


def test_no_script_that_is_copied_only_once_runs_our_python():
    naming = {path.name for path in setup._SHIPPED_SCRIPTS.iterdir() if "CLAWMINI_PYTHON" in path.read_text()}
    assert naming
    assert naming <= BUILT_INS.keys()
