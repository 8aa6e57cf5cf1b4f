import pytest

from tests.support.engine import Loaded
from tests.support.heads import tiny_target


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    return Loaded(tiny_target(tmp_path_factory.mktemp("target")))
