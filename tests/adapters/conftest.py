import pytest

from tests.adapters.rig import FAKES, Rig


@pytest.fixture(scope="package")
def running_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("adapters") / "mon café") as rig:
        rig.start_all()
        yield rig


@pytest.fixture
def rig(running_rig):
    """One workspace with both adapters, shared by all tests. Each leaves it running, and breaks no platform's rule."""
    yield running_rig
    running_rig.mend()


@pytest.fixture(params=list(FAKES))
def fake(request, rig):
    return rig.fakes[request.param]


@pytest.fixture
def new_rig(tmp_path):
    """A workspace whose adapters have never run, and have no settings yet."""
    with Rig(tmp_path / "mon café") as rig:
        yield rig
        assert not rig.violations()
