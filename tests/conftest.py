from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded, and without a deadline because a first call may compile.
settings.register_profile(
    "kimbal", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("kimbal")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return folder
