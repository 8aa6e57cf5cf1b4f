import pytest

from tests.support.cluster import TOKEN, Cluster


@pytest.fixture(autouse=True)
def _as_a_member(monkeypatch):
    """A process that joins a cluster has its token, and does not look for this machine's outside address."""
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def cluster():
    """Only its head, which has no CPUs to give. It is the test's own, to add nodes to and to break."""
    with Cluster() as started:
        yield started
