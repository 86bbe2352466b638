import pytest

from tests.requests.bench import Desk, running


def _with_programs_on_the_path(claw):
    claw.env["PATH"] = f"{claw.root}/main/bin:{claw.root}/bin:{claw.env['PATH']}"
    claw.env["DEPLOY_TOKEN"] = "not-a-real-token-0123456789"


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    yield from running(tmp_path_factory, prepare=_with_programs_on_the_path)


@pytest.fixture
def desk(shared):
    """A test may leave the policies broken, so they are put back."""
    policies = shared.workspace.policies_file.read_text()
    yield Desk(shared)
    shared.write(shared.workspace.policies_file, policies)
