import pytest

from tests.support.ianvs import Ianvs


@pytest.fixture
def ianvs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Ianvs(tmp_path, 4)
