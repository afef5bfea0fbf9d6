import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_every_file_and_works_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    for name in ("kimbal_dsl", "grammar"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    wanted = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert {name if name.startswith("kimbal_dsl") else f"kimbal_dsl/{name}" for name in wanted} <= set(
            wheel.namelist()
        )
    checked = subprocess.run(
        [sys.executable, "-m", "kimbal_dsl", "check", ROOT / "specs" / "headline.kim"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert "200 folds" in checked.stdout
