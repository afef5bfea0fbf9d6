from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.evaluation.splits import Splitter

labels = st.lists(st.integers(0, 3), min_size=8, max_size=60).map(np.array)


def folds(y, groups=None, times=None, run=0, **options):
    splitter = Splitter(EvaluationOptions(**options), y, np.arange(len(y)), groups, times)
    return [splitter.split(run, fold) for fold in range(splitter.n_folds)]


@given(labels, st.integers(2, 12), st.integers(0, 5))
def test_folds_partition_the_rows_and_spread_each_class(y, cv, seed):
    splits = folds(y, cv=cv, seed=seed)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(y)))
    assert all(len(test) and sorted([*train, *test]) == list(range(len(y))) for train, test in splits)
    assert np.ptp([np.bincount(y[test], minlength=4) for _, test in splits], axis=0).max() <= 1


@given(labels, st.sampled_from([{"cv": 3}, {"holdout": 0.3}]))
def test_a_group_is_never_on_both_sides(y, options):
    groups = np.random.default_rng(len(y)).permutation(len(y)) % 6
    for train, test in folds(y, groups, group="g", **options):
        assert len(train)
        assert not set(groups[train]) & set(groups[test])


@given(labels, st.sampled_from([{"cv": 2}, {"cv": 9}, {"holdout": 0.01}, {"holdout": 0.99}]))
def test_training_rows_are_always_earlier(y, options):
    times = np.random.default_rng(len(y)).permutation(len(y)) % 7
    for train, test in folds(y, times=times, time="t", **options):
        assert times[train].max() < times[test].min()


@given(labels, st.sampled_from([{"cv": 2}, {"cv": 9}, {"holdout": 0.3}]), st.integers(2, 30))
def test_time_with_groups_tests_the_later_rows_of_new_groups(y, options, count):
    times, groups = np.random.default_rng([len(y), count]).integers((9, count), size=(len(y), 2)).T
    expected = [
        (train.tolist(), new)
        for train, test in folds(y, times=times, time="t", **options)
        if (new := [row for row in test if groups[row] not in groups[train]])
    ]
    splits = folds(y, groups, times, group="g", time="t", **options)
    assert [(train.tolist(), test.tolist()) for train, test in splits] == expected


def test_time_with_groups_from_a_file(kimbal):
    def run(patient):
        rows = (f"{day},{patient(day)},{day * 7 % 5},{'ab'[day % 3 == 0]}\n" for day in range(60))
        Path("visits.csv").write_text("day,patient,dose,y\n" + "".join(rows))
        spec = (
            'data "visits.csv" | fit tree(prune=tune(true, false)) | eval gmean cv=3 time=day group=patient'
        )
        return kimbal("run", "-e", spec)

    done = run(lambda day: day // 4)
    assert done.status == 0 and "by group `patient` and by time `day`" in done.out
    refused = run(lambda day: day % 4)
    assert refused.status == 2 and "none is new to test on" in refused.err


def test_holdout_and_labelled_shares_are_stratified():
    y = np.repeat([0, 1], [80, 20])
    [(_, test)] = folds(y, holdout=0.25)
    [(train, _)] = folds(y, labelled=0.1)
    assert (np.bincount(y[test]).tolist(), np.bincount(y[train]).tolist()) == ([20, 5], [8, 2])
    assert not np.array_equal(test, folds(y, holdout=0.25, run=1)[0][1])


def test_a_seed_gives_the_test_rows_that_released_versions_gave():
    y = np.arange(20) % 5 // 2
    assert folds(y, run=1, seed=7, cv=3)[0][1].tolist() == [0, 1, 8, 12, 14, 17, 19]
    assert folds(y, run=1, seed=7, holdout=0.3)[0][1].tolist() == [10, 14, 15, 17, 18]
