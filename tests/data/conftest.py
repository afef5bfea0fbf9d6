import pytest

from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.source import load


@pytest.fixture
def read(tmp_path):
    """Load a file with this content."""

    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(name, DataOptions(**options), tmp_path, quoted=True)

    return read
