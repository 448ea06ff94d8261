import pytest

from tasks.toolsets.remote import remote_tools


@pytest.fixture
def remote():
    with remote_tools() as server:
        yield server
