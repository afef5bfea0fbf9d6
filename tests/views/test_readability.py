import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kimbal_dsl as kim
from kimbal_dsl.evaluation.paired_difference import difference_margin


def test_the_margin_of_one_split_is_that_of_a_paired_t_test():
    first, second = np.random.default_rng(0).normal(size=(2, 12))
    low, high = stats.ttest_rel(first, second).confidence_interval()
    assert difference_margin(first, second, 1) == pytest.approx((high - low) / 2)


def test_the_verdict_says_what_the_readable_model_gives_up(kimbal, tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 400))
    frame = pd.DataFrame({"a": a, "b": b, "y": a * b > 0.3})
    run = kim.run("fit logistic, knn, nb | eval auc cv=4", frame, "y", out="run", jobs=1)
    (sentence,) = (text for text in run.verdicts if "readable" in text)
    gap, low, high = map(float, re.findall(r"-?\d\.\d+", sentence))
    assert gap == pytest.approx(run.results.auc[1] - run.results.auc[0], abs=1e-3) and 0 < low < gap < high
    assert re.search("`fit logistic`, gives up .* `fit knn`, more than chance", sentence)
    kimbal("report", "run", "--out", "report.html")
    assert "The best readable model" in (tmp_path / "report.html").read_text()
    alike = kim.run("fit logistic, tree | eval auc cv=4", frame, "y", jobs=1)
    assert not any("readable" in text for text in alike.verdicts)
