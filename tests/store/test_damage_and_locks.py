"""A rerun mends damaged files, and a file that another program holds never loses a run."""

import os
import zipfile
from pathlib import Path

import pytest

import kimbal_dsl as kim
from kimbal_dsl.core.files import write_text

SPEC = """
data iris | resample smote | mine car(maxlen=1) | eval auc cv=2
data haberman | resample smote
data "nodes.csv"(edges="links.csv") | fit wvrn
"""
CSVS = ["results", "rules", "folds", "resampled", "origins", "removed", "nodes"]


@pytest.fixture
def rerun(kimbal):
    Path("nodes.csv").write_text("id,kind\na,x\nb,\nc,y\nd,x\ne,y\n")
    Path("links.csv").write_text("source,target\na,b\nb,d\nc,e\n")
    return lambda: kimbal("run", "-e", SPEC, "--out", "run", "--jobs", 1)


def contents(pattern):
    return {file: file.read_bytes() for file in Path("run").rglob(pattern)}


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_every_stored_file_with_eight_bytes_changed_is_made_again(rerun, share):
    assert rerun().status == 0
    sound = contents("*.kimbal")
    assert {"model", "resampled", "nodes", "fold-rules"} <= {file.stem for file in sound}
    for file, content in sound.items():
        with zipfile.ZipFile(file) as archive:
            member = archive.read(max(archive.infolist(), key=lambda info: info.file_size))
        start = content.index(member) + int(share * (len(member) - 8))
        changed = bytes(byte ^ 1 for byte in content[start : start + 8])
        file.write_bytes(content[:start] + changed + content[start + 8 :])
    assert rerun().status == 0
    assert contents("*.kimbal") == sound


def refuse_replacing(patch, is_held):
    """As Windows does while another program has the file open."""
    replace = os.replace

    def guarded(source, target):
        if is_held(Path(target)):
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    patch.setattr(os, "replace", guarded)


def test_locked_csvs_are_named_in_notes_and_written_by_the_next_run(rerun, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("kimbal_dsl.core.files._RETRY_DELAYS", ())
        refuse_replacing(patch, lambda path: path.suffix == ".csv")
        done = rerun()
    assert done.status == 0 and "`results.csv` in the run folder was not updated" in done.err
    run = kim.open_run("run")
    assert set(run.results["status"]) == {"done"} and len(run.predictions) == 150
    for name in CSVS:
        assert any(f"{name}.csv` in the run folder" in note for note in run.notes), name
    assert not contents("*.partial")
    assert "not updated" not in rerun().err
    assert {file.stem for file in contents("*.csv")} == set(CSVS)


def test_a_file_that_is_held_for_a_moment_is_replaced(tmp_path, monkeypatch):
    held = [False, True, True]
    refuse_replacing(monkeypatch, lambda path: held.pop())
    write_text(tmp_path / "a.txt", "new")
    assert (tmp_path / "a.txt").read_text() == "new"
