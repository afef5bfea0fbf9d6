import pytest

from kimbal_dsl.datasets.loading import load
from kimbal_dsl.io.options import DataOptions


@pytest.fixture
def read(tmp_path):
    """Load a file with this content."""

    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(name, DataOptions(**options), tmp_path, quoted=True)

    return read
