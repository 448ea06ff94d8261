import pytest

from tasks.tools.remote import remote_tools


@pytest.fixture
def remote():
    with remote_tools() as server:
        yield server
