import pytest

from tests.support.split import near_copy


@pytest.fixture(scope="session")
def tiny_edge(tiny_llama, tmp_path_factory):
    return near_copy(tiny_llama, tmp_path_factory.mktemp("edge") / "model")
