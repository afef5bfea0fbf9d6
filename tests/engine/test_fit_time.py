"""Fitting times, by a clock that only the tests' own methods advance."""

import json
from types import SimpleNamespace
from typing import Annotated

import pytest
from numba.core.compiler_lock import global_compiler_lock

import kimbal_dsl as kim
from kimbal_dsl.engine import timing
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plugin import Count, method


@pytest.fixture(autouse=True)
def slow_sampler(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setitem(registry(), "resample", dict(registry()["resample"]))

    @method("resample")
    def slow(table, context, *, seconds: Annotated[int, Count("Its own time")] = 1):
        with global_compiler_lock:
            clock.now += 1000
        if "common" not in context.shared:
            clock.now += 10
            context.shared["common"] = table
        clock.now += seconds
        return context.shared["common"]


def test_each_pipeline_is_charged_all_the_work_that_it_shares_and_no_compiling():
    spec = "data haberman | resample slow(seconds=[1, 2]) | fit nb, tree | decide balanced | eval auc cv=2"
    assert kim.run(spec, jobs=1).results.fit_seconds.tolist() == pytest.approx([11, 11, 12, 12])


def test_tuning_counts():
    spec = "data haberman | resample slow(seconds=tune(1, 2)) | fit nb | eval auc cv=2 inner=2"
    assert kim.run(spec, jobs=1).results.fit_seconds[0] == pytest.approx(2 * 13 + 11)


@pytest.mark.parametrize("scoring", ["", "| eval auc cv=2"])
def test_it_is_shown_and_outlives_resuming(kimbal, tmp_path, scoring):
    words = ("run", "-e", f"data haberman | resample slow | fit nb, tree {scoring}", "--out", "run")
    assert " 11s" in kimbal(*words).out
    resumed = json.loads(kimbal(*words, "--json").out)["results"]
    assert [result["fit_seconds"] for result in resumed] == pytest.approx([11, 11])
    kimbal("report", "run", "--out", "report.html")
    assert ">11s<" in (tmp_path / "report.html").read_text()
