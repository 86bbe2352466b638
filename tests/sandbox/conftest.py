import pytest

from tests.chats.shared import running


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    with running(tmp_path_factory) as installation:
        yield installation
