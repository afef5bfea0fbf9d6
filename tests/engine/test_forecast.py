import sys
from types import SimpleNamespace

import pytest

from kimbal_dsl.engine import forecast, run
from kimbal_dsl.engine.forecast import Forecast
from kimbal_dsl.engine.tasks import FINAL, Task, TaskResult
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study


def warning_after(monkeypatch, spec, seconds, running=None, n_workers=1):
    """The warning once each pipeline's final fit has taken its `seconds`."""
    trials, clock = prepare_study(SpecText(f"data pima | {spec}")).trials, [0.0]
    monkeypatch.setattr(forecast, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    observer = Forecast(trials, [[i] for i in range(len(trials))])
    clock[0] = sum(seconds) + sum((running or {}).values())
    for i, own in enumerate(seconds):
        observer.add(TaskResult(Task((i,), FINAL, 0), [(i, SimpleNamespace(seconds=own))], own))
    return observer.long_run(running or {}, 1.0, n_workers)


@pytest.mark.parametrize(
    ("spec", "seconds", "note"),
    [
        ("fit nb | eval auc cv=10 runs=20", [6], "about 20 minutes. `runs=1` on `eval` would save about 95%"),
        ("fit nb | eval auc cv=10", [12], "about 2 minutes. `cv=3` on `eval` would save about 70%"),
        ("fit nb, svm | eval auc cv=5", [1, 99], "10 minutes. Leaving out `fit svm` would save about 99%"),
        ("fit knn(k=tune(3, 5, 7)) | eval auc cv=5", [30], "3 minutes. One value in place of each `tune`"),
        ("fit nb | eval auc holdout=30%", [7200], "4 hours. Fewer rows or columns"),
    ],
)
def test_a_long_run_names_the_change_that_saves_most(monkeypatch, spec, seconds, note):
    assert note in warning_after(monkeypatch, spec, seconds).note


def test_a_fit_that_has_not_ended_gives_a_lower_bound(monkeypatch):
    warning = warning_after(monkeypatch, "fit nb | eval auc cv=10 runs=20", [], {0: 4}, n_workers=2)
    assert warning.seconds == 4 * 201 / 2 and "at least 7 minutes" in warning.note


def test_a_fit_that_imported_a_library_is_not_taken_for_typical(monkeypatch):
    trials, clock = prepare_study(SpecText("data pima | fit nb | eval auc cv=10 runs=5")).trials, [0.0]
    monkeypatch.setattr(forecast, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    observer = Forecast(trials, [[0]])
    monkeypatch.setitem(sys.modules, "a_slow_library", sys)
    clock[0] = 8
    assert observer.long_run({0: 8}, 1.0, 1) is None
    observer.add(TaskResult(Task((0,), FINAL, 0), [(0, SimpleNamespace(seconds=8))], 8))
    clock[0] = 12
    assert observer.long_run({}, 1.0, 1) is None
    observer.add(TaskResult(Task((0,), 0, 0), [(0, SimpleNamespace(seconds=4))], 4))
    assert observer.long_run({}, 1.0, 1).seconds == 4 * 51


def test_a_short_run_gets_no_warning(monkeypatch):
    assert warning_after(monkeypatch, "fit nb | eval auc cv=10", [4]) is None


def test_the_terminal_warns_once(kimbal, monkeypatch):
    monkeypatch.setattr(forecast, "_LONG_SECONDS", 0)
    monkeypatch.setattr(forecast, "_MIN_OBSERVED_SECONDS", 0)
    monkeypatch.setattr(run, "_PROGRESS_INTERVAL_SECONDS", 0)
    done = kimbal("run", "--jobs=1", "-e", "data pima | fit nb | eval auc cv=3 runs=3")
    assert done.err.count("This run will take") == 1
