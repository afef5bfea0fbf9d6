import hashlib
import os
import subprocess
import sys

import pandas as pd
import pytest

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.frames import decode
from kimbal_dsl.datasets.loading import load
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import SAMPLES, locate

SIZES = {
    "abalone": (731, 8, "rings_18", 42),
    "breast": (699, 9, "malignant", 241),
    "ecoli3": (336, 7, "imU", 35),
    "german": (1000, 20, "bad", 300),
    "haberman": (306, 3, "died", 81),
    "iris": (150, 4, "Iris-virginica", 50),
    "newthyroid": (215, 5, "hyperthyroid", 35),
    "pima": (768, 8, "tested_positive", 268),
}


@pytest.mark.parametrize("name", SIZES)
def test_samples_load_and_are_credited(name, tmp_path):
    data = load(name, DataOptions(), tmp_path, quoted=False)
    assert (*data.table.X.shape, data.report.positive, data.report.classes[data.report.positive]) == SIZES[
        name
    ]
    assert f"| `{name}` |" in (SAMPLES / "CREDITS.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", SIZES)
def test_samples_agree_with_the_papers_tables(name, shared, tmp_path):
    theirs = pd.read_csv(next((shared / "papers").glob(f"{name}*.csv")))
    ours = decode(load(name, DataOptions(keep=tuple(theirs)), tmp_path, quoted=False).table)
    if name == "german":
        for column in ours.select_dtypes("category").columns[:-1]:
            ours[column], theirs[column] = ours[column].factorize()[0], theirs[column].factorize()[0]
    ours = ours.astype(theirs.dtypes)
    if name == "iris":  # The two rows that UCI's copy has wrong.
        ours, theirs = ours.drop([34, 37]), theirs.drop([34, 37])
    pd.testing.assert_frame_equal(*(one.sort_values(list(one), ignore_index=True) for one in (ours, theirs)))


def test_reading_a_file_does_not_import_pandas():
    script = (
        "import pathlib, sys; from kimbal_dsl.datasets.loading import *\n"
        "from kimbal_dsl.io.paths import sample_names\n"
        "for name in set(sample_names()) - {'cora'}:\n"
        "    load(name, DataOptions(), pathlib.Path(), quoted=False)\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_names_resolve_in_order(tmp_path, monkeypatch):
    for file in (
        "one/breast.csv",
        "one/blood.csv.gz",
        "one/blood.md",
        "two/blood.csv",
        "two/v1.2.csv",
        "blood",
        "own.csv",
    ):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    monkeypatch.setenv(
        "KIMBAL_DATA", os.pathsep.join(str(tmp_path / name) for name in ("absent", "one", "two"))
    )
    assert locate("breast", tmp_path, quoted=False) == SAMPLES / "breast.csv"
    for name, file in [("blood", "one/blood.csv.gz"), ("v1.2", "two/v1.2.csv"), ("own.csv", "own.csv")]:
        assert locate(name, tmp_path, quoted=False) == tmp_path / file
    (tmp_path / "one/blood.csv").touch()
    for name, quoted, message in [
        ("blood", False, "could be any of"),
        ("germn", False, "did you mean `german`"),
        ("blod", False, "did you mean `blood`"),
        ("own", False, 'write `"own.csv"`'),
        ("owm.csv", True, "did you mean `own.csv`"),
        ("iris", True, "without quotes"),
        ("one", True, "is a folder"),
        ("one/blood.md", True, "not in a format"),
        ("x" * 300, True, "there is no file"),
        ("a\0b", True, "there is no file"),
    ]:
        with pytest.raises(KimbalError, match=message):
            load(name, DataOptions(), tmp_path, quoted=quoted)


def test_sha256(read):
    text = "x,y\n1,a\n2,b\n"
    digest = hashlib.sha256(text.encode()).hexdigest()
    assert len(read(text, sha256=(digest.upper(),)).table) == 2
    with pytest.raises(KimbalError, match="not the file that"):
        read(text + "3,a\n", sha256=(digest,))
    with pytest.raises(KimbalError, match="2 hashes for 1 file"):
        read(text, sha256=(digest, digest))


def test_python_exits_cleanly_after_a_failed_read(tmp_path):
    (tmp_path / "ragged.csv").write_bytes(b"x,y\n1,2,3\n" + b"1.5,a\n" * 8_000_000)
    script = (
        "import pathlib; from kimbal_dsl.datasets.loading import *\n"
        "from kimbal_dsl import KimbalError\n"
        "try: load('ragged.csv', DataOptions(encoding='cp1252'), pathlib.Path(), quoted=True)\n"
        "except KimbalError as error: print(error)"
    )
    assert b"has 3 cells" in subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, timeout=60)
