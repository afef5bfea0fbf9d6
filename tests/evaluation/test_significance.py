import numpy as np
import pandas as pd
import pytest
from imblearn.metrics import geometric_mean_score
from scipy import stats

import kimbal_dsl as kim
from kimbal_dsl.evaluation.significance import SignificanceTest, corrected_t_test, holm_correction, mean_ranks


def significance_test(scores, baseline=None, higher=True):
    return SignificanceTest("gmean", higher, tuple("abcdef"[: scores.shape[1]]), scores.mean(0), baseline)


def test_without_overlap_the_corrected_test_is_the_paired_one():
    differences = np.random.default_rng(0).normal(0.01, 0.03, 30)
    paired = stats.ttest_1samp(differences, 0)
    assert corrected_t_test(differences, 0) == pytest.approx(paired.pvalue)
    assert corrected_t_test(differences, 1 / 9) == pytest.approx(
        2 * stats.t.sf(paired.statistic / np.sqrt(1 + 30 / 9), 29)
    )


def test_holm_on_a_worked_example():
    assert holm_correction(np.array([0.01, 0.04, 0.03, 0.005]), 4) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_friedman_ranks_and_the_critical_difference():
    scores = np.random.default_rng(1).random((14, 4)).round(1) + np.array([0, 0, 0.1, 0.8])
    verdict = significance_test(scores).test_data_sets(scores)
    assert mean_ranks(scores) == pytest.approx(stats.rankdata(-scores.round(9), axis=1).mean(0))
    assert verdict.overall_p == pytest.approx(stats.friedmanchisquare(*scores.round(9).T).pvalue)
    assert verdict.critical_difference == pytest.approx(1.25, abs=0.005)  # Demšar's value for 4 on 14.
    assert verdict.sentence == "On gmean across 14 data sets, `d` is better than `a`, `b` and `c`."


def test_equal_pipelines_are_seldom_told_apart():
    rng = np.random.default_rng(2)
    sentences = [significance_test(s).test_data_sets(s).sentence for s in rng.random((60, 12, 5))]
    sentences += [significance_test(s).test_folds(s, 0).sentence for s in rng.random((200, 20, 5))]
    assert np.mean(["is better" in sentence for sentence in sentences]) <= 0.06


def test_ties_and_lower_is_better():
    same = np.full((6, 3), 0.5)
    assert "no detectable difference" in significance_test(same).test_data_sets(same).sentence
    assert "no detectable difference" in significance_test(same).test_folds(same, 1 / 9).sentence
    scores = np.random.default_rng(3).normal(0, 0.01, (20, 2)) + np.array([0.3, 0.1])
    verdict = significance_test(scores, baseline=0, higher=False).test_folds(scores, 1 / 9)
    assert verdict.sentence == "On gmean, `b` is better than `a`."
    assert (verdict.standings[1].wins, verdict.standings[1].losses) == (20, 0)


def test_the_nearest_to_an_ideal_wins():
    scores = np.random.default_rng(3).normal(0, 0.01, (20, 3)) + np.array([0.6, 1.1, 1.5])
    test = SignificanceTest("slope", True, ("a", "b", "c"), scores.mean(0), None, ideal=1.0)
    assert test.test_folds(scores, 1 / 9).sentence == "On slope, `b` is better than `a` and `c`."


def test_compare_in_a_spec_uses_the_folds_scores():
    run = kim.run(
        "data haberman | resample ipf, smote_ipf | fit tree | eval recall runs=3 | compare baseline=ipf"
    )
    by_fold = run.folds.pivot(index=["run", "fold"], columns="pipeline", values="recall").to_numpy()
    assert run.comparisons["p"][1] == pytest.approx(corrected_t_test(by_fold[:, 1] - by_fold[:, 0], 1 / 9))
    assert run.comparisons["verdict"][0] == "On recall, `resample smote_ipf` is better than `resample ipf`."


@pytest.mark.parametrize("split", ["cv=10 runs=2", "holdout=50%"])
def test_gmean_is_compared_although_each_fold_misses_a_class(split):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(30), 24)
    frame = pd.DataFrame(rng.normal(size=(len(y), 30)) + 3.5 * np.eye(30)[y]).assign(y=y)
    run = kim.run(f"fit nb, knn(k=1) | eval gmean {split} | compare", frame)
    assert run.comparisons["verdict"][0] == "On gmean, `fit nb` is better than `fit knn(k=1)`."
    if "cv" in split:
        figures = [
            [geometric_mean_score(*rows.loc[rows.fold != fold, ["actual", "prediction"]].T.to_numpy())
             for fold in range(1, 11)]
            for _, rows in run.predictions.groupby(["pipeline", "run"])
        ]  # fmt: skip
        knn, nb = (9 * (np.mean(figures, 1, keepdims=True) - figures)).reshape(2, 20)
        wholes = run.predictions.groupby(["pipeline", "run"]).apply(
            lambda rows: geometric_mean_score(rows.actual, rows.prediction), include_groups=False
        )
        gaps = knn - nb + np.repeat(wholes.to_numpy()[:2] - wholes.to_numpy()[2:], 10)
        assert run.comparisons["p"][1] == pytest.approx(corrected_t_test(gaps, 1 / 9))


def test_runs_and_rows_keep_the_error_rate_where_most_rows_are_tested():
    rng = np.random.default_rng(4)
    verdicts = []
    for _ in range(400):
        # Equal pipelines, with luck that belongs to a run, to a block of rows and to both.
        scores = rng.normal(size=(10, 1, 2)) + rng.normal(size=(1, 10, 2)) + rng.normal(size=(10, 10, 2))
        verdicts.append(
            significance_test(scores.mean(1)).test_runs_and_rows(scores.mean(1), scores.mean(0), 0.05)
        )
    assert np.mean(["is better" in verdict.sentence for verdict in verdicts]) <= 0.06


@pytest.mark.parametrize("split", ["labelled=5% runs=5", "holdout=80%"])
def test_a_wide_gap_is_detected_without_cross_validation(split):
    run = kim.run(f"data cora | fit nb, wvrn | eval accuracy {split} | compare", jobs=1)
    assert run.comparisons["verdict"][0] == "On accuracy, `fit wvrn` is better than `fit nb`."
