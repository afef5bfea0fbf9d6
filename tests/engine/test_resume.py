import random
import re
import resource
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from functools import partial

import psutil
import pytest

import kimbal_dsl as kim
from kimbal_dsl.engine import software
from kimbal_dsl.engine.events import Started
from kimbal_dsl.engine.executors.local import ProcessExecutor
from kimbal_dsl.io.paths import SAMPLES
from kimbal_dsl.store.folder import RunFolder
from tests.processes import workers_of

SPEC = "data haberman | resample smote, ksi | fit bagging(trees=5) | eval gmean, auc runs=40 | compare"
ENDLESS = SPEC.replace("runs=40", "runs=9000")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return kim.run(SPEC, out=tmp_path_factory.mktemp("unbroken"), jobs=1).folder


def reused(spec, folder, **options):
    events = []
    kim.run(spec, out=folder, on_event=events.append, jobs=1, **options)
    return next(event.reused for event in events if isinstance(event, Started))


def stored_folds(folder, scratch):
    """Each one's run, read from a copy so that the next run finds the folder just as the last one left it."""
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    with suppress(FileNotFoundError, sqlite3.DatabaseError):  # A live run's files change under the copying.
        for file in folder.glob("folds.sqlite*"):
            shutil.copy(file, scratch)
        with closing(sqlite3.connect(scratch / "folds.sqlite")) as database:
            return [run for (run,) in database.execute("SELECT run FROM folds")]
    return []


def test_a_run_killed_at_random_moments_ends_as_an_unbroken_one(start, wait_until, figures, tmp_path):
    """The runs that are killed at work are endless, so that no kill can come too late."""
    folder, moments = tmp_path / "run", random.Random(8)
    stored = partial(stored_folds, folder, tmp_path / "copy")

    def kill(spec, when, within):
        process = start("run", "-e", spec, "--out", folder, "--jobs", moments.choice([1, 2]))
        wait_until(when, process)
        time.sleep(moments.uniform(0, within))
        process.kill()
        process.wait()

    kill(ENDLESS, folder.exists, 0.02)
    for _ in range(2):
        goal = len(stored()) + moments.randrange(1, 100)
        kill(ENDLESS, lambda: len(stored()) >= goal, 0.1)  # noqa: B023
        assert len(stored()) >= goal
    spec = SPEC.replace("runs=40", f"runs={max(stored()) + 4}")
    kill(spec, (folder / "scores").exists, 0.01)
    kept = len(stored())
    assert reused(spec, folder) >= kept >= goal
    assert figures(folder) == figures(kim.run(spec, out=tmp_path / "unbroken", jobs=1).folder)
    assert not list(folder.rglob("*.partial"))


def test_a_full_disk_keeps_the_finished_folds(start, figures, unbroken, tmp_path):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    process = start("run", "-e", SPEC, "--out", "run", "--jobs", 1, preexec_fn=fill_up)
    _, err = process.communicate()
    assert process.returncode == 1 and "cannot write to `run`" in err and "Traceback" not in err
    kept = len(stored_folds(tmp_path / "run", tmp_path / "copy"))
    assert 0 < kept <= reused(SPEC, tmp_path / "run")
    assert figures(tmp_path / "run") == figures(unbroken)


def test_a_second_run_is_told_and_a_worker_killed_as_it_starts_is_replaced(start, wait_until, kimbal):
    process = start("run", "-e", ENDLESS, "--out", "run", "--jobs", 2)
    workers = partial(workers_of, process.pid)
    first = wait_until(workers, process)[0]
    first.kill()
    second = kimbal("run", "-e", SPEC, "--out", "run")
    assert second.status == 2 and "another run is using `run`" in second.err
    wait_until(lambda: set(workers()) - {first}, process)


def test_the_folds_of_a_worker_that_dies_at_work_are_run_again(monkeypatch, figures, unbroken, tmp_path):
    submit, calls = ProcessExecutor.submit, []

    def submit_and_kill(executor, tasks):
        if len(calls) != 3:
            calls.append(submit(executor, tasks))
            return calls[-1]
        worker = psutil.Process(executor._process.pid)
        worker.suspend()  # Else it might finish these folds before it is killed.
        calls.append(submit(executor, tasks))
        worker.kill()
        return calls[-1]

    monkeypatch.setattr(ProcessExecutor, "submit", submit_and_kill)
    monkeypatch.setattr("kimbal_dsl.engine.executors.scheduler.ThreadExecutor", ProcessExecutor)
    assert figures(kim.run(SPEC, out=tmp_path, jobs=1).folder) == figures(unbroken)
    assert calls[3].exception()


def test_only_what_is_missing_is_done_and_nothing_stale_is_served(tmp_path, monkeypatch):
    data, folder = shutil.copy(SAMPLES / "haberman.csv", tmp_path / "d.csv"), tmp_path / "run"

    def count(samplers="smote", options="runs=1"):
        return reused(f"resample {samplers} | fit tree | eval auc cv=3 {options}", folder, data=data)

    assert [count(), count(), count("none, smote"), count(options="runs=2")] == [0, 4, 4, 4]
    assert [count("smote(k=5)"), count("smote(k=4)"), count(options="seed=1")] == [4, 0, 0]
    assert count(options="group=age") == 0  # The fit on all rows calibrates by group too.
    assert count(options="inner=4") == 1  # The fit on all rows.
    data.write_text(re.sub(r"\n30,", "\n31,", data.read_text(), count=1))
    assert [count(), count()] == [0, 4]
    monkeypatch.setitem(software.core_versions(), "numpy", "0.1")
    assert count() == 0
    assert (folder / "earlier" / "1" / "pinned.kim").exists()


def test_a_report_stays_only_while_it_describes_the_folder(kimbal, tmp_path):
    spec, report = "data iris | fit tree | eval auc cv=2", tmp_path / "run" / "report.html"
    kimbal("run", "-e", spec, "--out", "run")
    kimbal("report", "run")
    written = report.read_bytes()
    kimbal("run", "-e", spec, "--out", "run")
    assert report.exists()
    kimbal("run", "-e", spec.replace("tree", "tree, bagging"), "--out", "run")
    assert not report.exists() and (report.parent / "earlier/1/report.html").read_bytes() == written


def test_damaged_files_are_made_again(figures, tmp_path):
    spec = "data iris | resample smote | fit tree | eval auc cv=3"
    sound = figures(kim.run(spec, out=tmp_path).folder)
    for file in [*tmp_path.glob("models/*/model.kimbal"), *tmp_path.glob("data/*")]:
        file.write_bytes(file.read_bytes()[:100])
    (tmp_path / "run.json").write_text('{"kimbal_run_format": 1}')
    with closing(sqlite3.connect(tmp_path / "folds.sqlite")) as database, database:
        database.execute("UPDATE folds SET outcome = x'00' WHERE fold = 1")
    assert reused(spec, tmp_path) == 2
    assert figures(tmp_path) == sound


def test_a_graphs_lost_labels_are_made_again(figures, tmp_path):
    (tmp_path / "nodes.csv").write_text("id,kind\na,x\nb,\nc,y\nd,x\ne,y\n")
    (tmp_path / "links.csv").write_text("source,target\na,b\nb,d\nc,e\n")
    (spec := tmp_path / "s.kim").write_text('data "nodes.csv"(edges="links.csv") | fit wvrn')
    sound = figures(kim.run(spec, out=tmp_path / "run").folder)
    next(tmp_path.glob("run/models/*/nodes.kimbal")).unlink()
    assert figures(kim.run(spec, out=tmp_path / "run").folder) == sound


def test_rules_are_kept_for_the_first_folds_only(tmp_path):
    kim.run("data iris | mine car(maxlen=1) | eval accuracy cv=25 runs=3", out=tmp_path, jobs=1)
    folder = RunFolder(tmp_path)
    kept = folder.fold_rules(folder.record.results[0])
    assert (len(kept), kept.runs) == (50, 2)
