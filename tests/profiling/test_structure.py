"""The guards: what they find in made tables, and the folds, notes and pinned specs that follow."""

import json

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from benchmarks import guards as made
from kimbal_dsl.datasets.encode import encode
from kimbal_dsl.datasets.frames.reading import read_frame
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.plan.grouping import build_splitter
from kimbal_dsl.plan.overrides import PINNED_FORMAT
from kimbal_dsl.profiling.report import Structure
from kimbal_dsl.profiling.similarity import intraclass_correlation


def read(frame, **options):
    return encode(read_frame(frame), DataOptions(**options))


def used(dataset):
    return [column.name for column in dataset.table.schema.columns]


def folds(frame, **options):
    splitter, _ = build_splitter(EvaluationOptions(**options), read(frame), tuned=False)
    return [splitter.split(0, fold) for fold in range(splitter.n_folds)]


def noise(n=600, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 4)).round(2)).add_prefix("x").assign(y=rng.random(n) < 0.3)


def visits(n=100, each=6):
    """Like rows for each subject, whose class is random."""
    frame = noise(n).assign(k=np.random.default_rng(1).permutation(n)).iloc[np.arange(n).repeat(each)]
    frame = frame.reset_index(drop=True)[["k", "x0", "x1", "x2", "x3", "y"]]
    frame.iloc[:, 1:5] += noise(n * each, 1).iloc[:, :4] / 5
    return frame


def readings(n=600):
    """Slow sensors, and faults in spells that have nothing to do with them."""
    series = noise(n + 20).iloc[:, :4].rolling(20).mean()[20:].reset_index(drop=True)
    return series.assign(day=pd.date_range("2020-01-01", periods=n), y=series.x3 > 0.1).drop(columns="x3")


def oversampled():
    frame = noise()
    return pd.concat([frame, frame[frame.y], frame[frame.y]], ignore_index=True)


def recovered(blank=0.0, filled=None):
    frame = noise()
    values = np.arange(600) + 1.0 if filled is None else filled
    frame.insert(0, "late", pd.Series(values, frame.index).where(frame.y & (frame.x0 > 0), blank))
    return frame


def test_intraclass_correlation_is_that_of_an_analysis_of_variance():
    scores, sizes = np.random.default_rng(0).normal(size=(1, 30)), np.array([5, 10, 3, 12])
    clusters = np.split(scores[0], np.cumsum(sizes)[:-1])
    within = sum(((cluster - cluster.mean()) ** 2).sum() for cluster in clusters) / (30 - 4)
    assert intraclass_correlation(scores, sizes).icc[0] == pytest.approx(1 - within / scores.var(ddof=1))


@pytest.mark.parametrize("kind", made.LEAKY + made.CONTROLS)
def test_guards_fire_on_leaks_and_not_on_real_signal(kind):
    fired = [made.fires(kind(np.random.default_rng(seed))) for seed in range(12)]
    assert fired == [kind in made.LEAKY] * 12


@pytest.mark.parametrize(
    ("make", "undone", "word"),
    [
        (visits, "data x | {} group=none", "group=none"),
        (readings, "data x | {} time=none", "time=none"),
        (oversampled, "data x | {} group=none", "group=none"),
        (recovered, "data x(keep=late) | {}", "keep="),
    ],
)
def test_noise_scores_a_half_and_the_note_says_how_to_undo_that(make, undone, word):
    spec = "fit forest(trees=10) | eval auc cv=5"
    run = kim.run(spec, make(), jobs=1)
    assert run.results["auc"][0] < 0.62
    assert sum(word in note for note in run.notes) == 1
    assert kim.verify(run.pinned)
    assert kim.run(undone.format(spec), make(), jobs=1).results["auc"][0] > 0.68


@pytest.mark.parametrize(
    ("make", "recorded"),
    [(visits, "group=k"), (readings, "time=day"), (oversampled, "copies=true"), (recovered, "drop=[late]")],
)
def test_the_pinned_spec_records_the_guard(make, recorded):
    assert recorded in kim.run("fit nb | eval auc cv=2", make(), jobs=1).pinned.read_text()


@pytest.mark.parametrize("make", [visits, readings, oversampled, recovered])
def test_a_spec_pinned_before_there_were_guards_keeps_its_folds(make, tmp_path):
    make().to_csv(tmp_path / "a.csv", index=False)
    run = kim.run(f'data "{tmp_path.as_posix()}/a.csv"(guards=false) | fit tree | eval auc cv=3', jobs=1)
    text = run.pinned.read_text().replace("guards=false,", "")
    run.pinned.write_text(text)
    assert not kim.verify(run.pinned)
    run.pinned.write_text(text.replace(PINNED_FORMAT, ""))
    assert kim.verify(run.pinned)


@pytest.mark.parametrize("spell", [lambda k: k * 7919 % 100003, lambda k: k + 1.0, lambda k: f"{k:x}-z"])
def test_an_id_of_any_type_is_left_out_and_groups_the_folds(spell):
    frame = visits()
    frame["k"] = frame.k.map(spell)
    assert "k" not in used(read(frame)) and "k" in used(read(frame, keep=("k",)))
    for options in ({}, {"holdout": 0.3}):
        assert all(set(frame.k[a]).isdisjoint(frame.k[b]) for a, b in folds(frame, **options))


def test_the_id_is_chosen_over_a_subjects_own_numbers_even_if_it_is_dropped():
    frame = visits()
    frame.insert(0, "income", frame.k * 7919 % 100003)
    for dataset in (read(frame), read(frame, drop=("k",))):
        assert dataset.report.structure.group == "k" and "income" in used(dataset)


def test_a_dropped_measurement_is_no_subject_but_a_dropped_id_in_the_order_of_the_class_is():
    rng, frame = np.random.default_rng(2), noise(1500)
    pressure = rng.normal(125, 20, len(frame)).round()
    frame = frame.assign(k=pressure, y=rng.logistic(size=len(frame)) < (pressure - 150) / 20)
    assert read(frame, target="y", drop=("k",)).report.structure.group is None
    frame = frame.assign(k=frame.index // 5, y=frame.index < 300)
    assert read(frame, target="y", drop=("k",)).report.structure.group == "k"


@pytest.mark.parametrize("n", [400, 8000])
def test_a_grade_that_all_but_fixes_the_class_is_no_subject(n):
    rank = np.random.default_rng(1).integers(35, size=n)
    frame = noise(n).assign(rate=5 + rank * 0.6, band=[f"{'ABCDEFG'[r // 5]}{r % 5 + 1}" for r in rank])
    frame["y"] = rank + frame.pop("x0") > 27
    assert "band" in used(read(frame, target="y"))
    for dropped in ((), ("band",)):
        assert read(frame, target="y", drop=dropped).report.structure == Structure()


def test_a_few_subjects_with_many_rows_still_group_the_folds():
    assert read(visits(40, 60).sample(frac=0.8, random_state=0)).report.structure.group == "k"


def test_a_long_table_is_judged_on_a_sample():
    assert read(visits(20_000, 3).sample(frac=1, random_state=0)).report.structure.group == "k"
    assert read(visits(2500, 100).sample(frac=1, random_state=0)).report.structure.group == "k"
    assert read(readings(40_000)).report.structure.time == "day"
    frame = noise(40_000).assign(x0=np.random.default_rng(2).random(40_000))
    assert read(frame).report.structure == Structure()
    assert read(pd.concat([frame, frame[:8000]])).report.structure.copies


@pytest.mark.parametrize(("blank", "filled"), [(0.0, None), (np.nan, None), (np.nan, 1.0), ("no", "sent")])
def test_a_column_that_varies_in_one_class_is_left_out(blank, filled):
    assert "late" not in used(read(recovered(blank, filled)))


def test_a_flag_that_rules_out_a_rare_class_is_kept():
    frame = noise(2000).assign(y=lambda frame: frame.x0 > 1.2)
    frame.insert(0, "own", (~frame.y & (frame.x1 > 0)).astype(int))
    assert "own" in used(read(frame))


def test_declared_inputs_are_kept(kimbal, tmp_path):
    frame = recovered()
    header = "".join(f"@attribute {name} numeric\n" for name in frame.columns[:-1])
    rows = frame.to_csv(index=False, header=False)
    (tmp_path / "a.arff").write_text(f"@relation a\n{header}@attribute y {{False, True}}\n@data\n{rows}")
    assert all(column["used"] for column in json.loads(kimbal("inspect", "a.arff", "--json").out)["columns"])


def test_a_panel_is_tested_on_unseen_subjects_at_later_dates():
    rng, (day, k) = np.random.default_rng(0), np.divmod(np.arange(1800), 60)
    cells = rng.normal(size=(60, 4))[k] + 0.6 * rng.normal(size=(30, 4))[day] + rng.normal(size=(1800, 4)) / 9
    frame = pd.DataFrame(cells[:, 1:]).add_prefix("x")
    frame = frame.assign(k=k, day=pd.to_datetime(day, unit="D"), y=cells[:, 0] > 0.5)
    splits = folds(frame, cv=5)
    assert len(splits) == 5
    for training, test in splits:
        assert day[training].max() < day[test].min() and set(k[training]).isdisjoint(k[test])


def test_rows_without_a_date_are_in_no_fold():
    frame = readings()
    frame.loc[::20, "day"] = None
    assert all(frame.day[np.r_[split]].notna().all() for split in folds(frame))
    assert kim.verify(kim.run("fit nb | eval auc", frame, jobs=1).pinned)


def test_folds_are_cut_among_a_class_that_comes_late():
    frame = readings(1500)
    frame.loc[:1200, "y"] = False
    [(training, test)] = folds(frame, holdout=0.25)
    assert training.max() < test.min() and frame.y[training].any() and frame.y[test].any()
    assert kim.verify(kim.run("fit nb | eval auc holdout=25%", frame, jobs=1).pinned)


def test_a_guard_that_would_leave_nothing_to_score_gives_way_and_warns():
    run = kim.run("fit nb | eval auc cv=3", visits().assign(y=lambda frame: frame.k == 5), jobs=1)
    assert run.results["auc"].notna().all() and any("may be too good" in note for note in run.notes)


def test_inner_folds_follow_the_guards_without_eval():
    splitter, note = build_splitter(None, read(frame := oversampled()), tuned=True)
    training, test = splitter.inner_splitter(splitter.rows).split(0, 0)
    assert frame.iloc[training].merge(frame.iloc[test]).empty and "`tune`" in note


def test_test_rows_that_copy_training_rows_are_not_scored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.concat([noise()[:300], noise(300, 1)]).to_csv("test.csv", index=False)
    spec = 'fit forest(trees=10) | eval auc test="test.csv"'
    run = kim.run(spec, noise(), jobs=1)
    assert run.results["auc"][0] < 0.6 and kim.verify(run.pinned)
    assert kim.run(f"{spec} copies=false", noise(), jobs=1).results["auc"][0] > 0.68


def test_inspect_says_what_the_folds_will_do(kimbal, tmp_path):
    visits().to_csv(tmp_path / "a.csv", index=False)
    found = json.loads(kimbal("inspect", "a.csv", "--json").out)
    assert found["folds"] == {"group": "k", "time": None, "copies": False}
    assert "group=none" in kimbal("inspect", "a.csv").out


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (noise, Structure()),
        (oversampled, Structure(copies=True)),
        (readings, Structure(time="day")),
        (lambda: visits(200, 4), Structure("k", drops_group=True)),
    ],
)
def test_a_short_table_that_is_sampled_for_its_width_is_judged_alike(monkeypatch, make, expected):
    monkeypatch.setattr("kimbal_dsl.profiling.structure._SAMPLE_CELLS", 2_000)
    assert read(make()).report.structure == expected
