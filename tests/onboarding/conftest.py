import pytest

from tests.onboarding.machine import with_fake_claude


@pytest.fixture
def machine(empty, tmp_path):
    """No workspace yet, and a fake `claude`."""
    return with_fake_claude(empty, tmp_path)
