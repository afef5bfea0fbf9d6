import os
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from kimbal_dsl.cli.main import execute
from kimbal_dsl.core.user_cache import user_cache_folder

# Kernels stay in the one cache, which prunes itself, even where a test moves KIMBAL_CACHE or the home folder.
os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_folder()))

pytest_plugins = ["tests.databases", "tests.graph_fixtures", "tests.process_fixtures", "tests.rule_fixtures"]

# Seeded, and without a deadline because a first call may compile.
settings.register_profile(
    "kimbal", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("kimbal")


def pytest_make_parametrize_id(val, argname):
    """Parallel workers must agree on every test's name, and packed bytes can hold the time of day."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return folder


@pytest.fixture
def kimbal(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, from an empty folder; gives `.status`, `.out` and `.err`."""
    monkeypatch.chdir(tmp_path)

    def call(*words):
        capsys.readouterr()
        try:
            status = execute([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call


@pytest.fixture(scope="session")
def command():
    """The installed `kimbal` program."""
    return str(Path(sysconfig.get_path("scripts")) / "kimbal")


@pytest.fixture
def declared_methods():
    """Forgets the methods that the test declares."""
    from kimbal_dsl.methods.declare import DECLARED
    from kimbal_dsl.methods.registry import registry

    before = {verb: dict(methods) for verb, methods in registry().items()}
    yield
    for verb, methods in before.items():
        for name in DECLARED[verb].keys() - methods.keys():
            del DECLARED[verb][name]
