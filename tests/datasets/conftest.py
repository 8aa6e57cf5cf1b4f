import pytest

from console.config.dataset import DatasetSettings
from console.datasets.loading import load_dataset


@pytest.fixture
def load(tmp_path):
    def read(content, **settings):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(DatasetSettings(path=str(path), **settings))

    return read
