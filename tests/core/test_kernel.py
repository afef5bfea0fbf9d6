import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kimbal_dsl
from kimbal_dsl.core import kernel_cache

PACKAGE = Path(kimbal_dsl.__file__).parent
KERNELS = """
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.constant import STEP

@kernel
def add_step(value):
    return value + STEP

@kernel
def last(cells):
    return add_step(cells[len(cells) - 1])
"""
CALL = """
import numpy as np
from kimbal_dsl.rules.kernels import last
print(last(np.arange(5)), "loaded" if last.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    """A package of kimbal's core and two kernels, which use a constant from another file."""
    root = tmp_path / "kimbal_dsl"
    shutil.copytree(PACKAGE / "core", root / "core")
    files = {"__init__": "", "rules/constant": "STEP = 1", "rules/kernels": KERNELS, "views/table": ""}
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / f"{name}.py").write_text(text)
    return root


@pytest.fixture
def run(package, tmp_path):
    def call(code=CALL, preexec_fn=None, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment |= {"KIMBAL_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)} | variables
        argv = [sys.executable, "-B", "-c", code]
        output = subprocess.check_output(
            argv, cwd=tmp_path, env=environment, text=True, preexec_fn=preexec_fn
        )
        return output.strip()

    return call


def test_only_a_change_that_can_reach_a_kernel_recompiles_it(run, package):
    assert run() == "5 compiled"
    (package / "views/table.py").write_text("WIDTH = 1")
    assert run() == "5 loaded"
    (package / "rules/constant.py").write_text("STEP = 2")
    assert run() == "6 compiled"
    assert run(NUMBA_CPU_NAME="generic") == "6 compiled"
    assert not list(package.rglob("*.nbi"))


def test_code_loaded_before_an_upgrade_is_not_saved_under_the_new_digest(run):
    upgrade = "from kimbal_dsl.rules import constant; open(constant.__file__, 'w').write('STEP = 2')"
    assert run(f"import kimbal_dsl.core, time; time.sleep(0.05); {upgrade}\n{CALL}") == "5 compiled"
    assert run() == "6 compiled"


def test_a_kernel_is_compiled_once_unless_its_file_is_damaged(run, tmp_path):
    assert run() == "5 compiled"
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(index.read_bytes()[:40])
    assert run() == "5 compiled"
    for code in tmp_path.rglob("*.nbc"):
        content = code.read_bytes()
        code.write_bytes(content[:200] + b"\xff" * 8 + content[208:])
    assert run() == "5 compiled"
    assert run() == "5 loaded"


def test_a_file_that_holds_another_signature_is_not_run(run, tmp_path):
    run(f"{CALL}last(np.arange(5.0))")
    first, second = sorted(tmp_path.rglob("*.last-*.nbc"))
    shutil.copy(second, first)
    kernel_cache.write_checksum(first.parent)
    assert run().startswith("5 ")
    assert run() == "5 loaded"


def test_kernels_run_on_a_full_disk_or_with_no_cache_folder(run, package, tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))  # An index fits, and its code does not.

    assert run(preexec_fn=fill_disk) == "5 compiled"
    assert [run(), run()] == ["5 compiled", "5 loaded"]
    (tmp_path / "file").touch()
    assert run(KIMBAL_CACHE=str(tmp_path / "file")) == "5 compiled"
    assert not list(package.rglob("*.nbi"))


def test_numbas_cache_folder_is_used_and_left_set_for_others(run, tmp_path):
    folder = tmp_path / "numba"
    output = run(f"{CALL}import numba; print(numba.config.CACHE_DIR)", NUMBA_CACHE_DIR=str(folder))
    assert output.splitlines() == ["5 compiled", str(folder)]
    assert [path.name for path in folder.iterdir()] == ["kimbal-kernels"]
    assert not (tmp_path / "cache").exists()


def test_pruning_removes_only_kernel_folders_that_are_long_unused(tmp_path):
    folders = [tmp_path / f"{n:012}-00000000" for n in range(12)]
    for folder in [*folders, tmp_path / "notes"]:
        folder.mkdir()
    kernel_cache.prune(tmp_path)
    assert len(list(tmp_path.iterdir())) == 13
    for last_used, folder in enumerate([tmp_path / "notes", *folders]):
        os.utime(folder, (last_used, last_used))
    kernel_cache.prune(tmp_path)
    assert sorted(tmp_path.iterdir()) == [*folders[4:], tmp_path / "notes"]


def test_no_layer_outside_the_digest_defines_a_kernel():
    files = (file for layer in kernel_cache.LAYERS_ABOVE_KERNELS for file in (PACKAGE / layer).rglob("*.py"))
    assert [file for file in files if "core.kernel import" in file.read_text()] == []


def test_vector_widths_follow_the_compile_target():
    code = "from kimbal_dsl.methods.neighbors.simd import BLOCK_ROWS; print(BLOCK_ROWS)"
    for variables, rows in [({}, b"2"), ({"NUMBA_CPU_FEATURES": "+avx512f"}, b"4")]:
        environment = os.environ | {"NUMBA_CPU_NAME": "generic"} | variables
        assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == rows


def test_compiling_leaves_the_garbage_collector_as_it_was(run):
    output = run(f"import gc; gc.set_threshold(900, 7, 8){CALL}print(gc.get_threshold())")
    assert output.splitlines() == ["5 compiled", "(900, 7, 8)"]
