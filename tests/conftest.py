import pytest
from hypothesis import settings

from tests.support.server import Server
from tests.support.workspace import Workspace

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    marked = [item for item in items if item.get_closest_marker("gpu")]
    if marked:
        import torch

        for item in marked if not torch.cuda.is_available() else ():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test can reach the developer's store, key or provider."""
    monkeypatch.setenv("CLOUDEDGE_DB", str(tmp_path / "default.db"))
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


@pytest.fixture
def workspace(tmp_path):
    space = Workspace(tmp_path)
    yield space
    space.close()


@pytest.fixture
def serve():
    servers = []

    def start(*respond):
        servers.append(Server(*respond))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    from tests.support.models import tiny_model

    return tiny_model(tmp_path_factory.mktemp("llama"))
