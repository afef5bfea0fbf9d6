import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from kimbal_dsl.core.serialization import save
from kimbal_dsl.monitoring.stability import Stability
from kimbal_dsl.store.saved_models import open_model
from tests.loans import make_loans, on_rows, train


def drift(kimbal, frame):
    done = on_rows(kimbal, "drift", frame, "--json")
    report = json.loads(done.out)
    assert done.status == report["shifted"]
    return report


def test_the_index_is_that_of_the_raw_rows_on_the_reported_bins(kimbal):
    train(kimbal)
    old, new = make_loans(), make_loans(900, seed=1)
    new["income"] *= 1.5
    report = drift(kimbal, new)
    worst = report["columns"][0]
    assert (worst["name"], worst["status"], report["shifted"]) == ("income", "shifted", True)
    counts = [np.histogram(frame.income, [0, *worst["edges"], np.inf])[0] for frame in (old, new)]
    assert worst["psi"] == pytest.approx(stats.entropy(*counts) + stats.entropy(*counts[::-1]))
    assert worst["p_value"] == pytest.approx(stats.chi2_contingency(counts, lambda_=0).pvalue)


def test_the_index_is_optbinnings():
    metrics = pytest.importorskip("optbinning.binning.metrics")
    old, new = np.random.default_rng(0).integers(5, 200, (2, 10))
    expected = metrics.jeffrey(new / new.sum(), old / old.sum(), return_sum=True)
    assert Stability.of(old, old.sum(), new).psi == pytest.approx(expected)


@pytest.mark.parametrize("pipeline", ["fit logistic", "fit forest(trees=30)", "fit knn", "mine boost"])
def test_later_rows_of_the_same_population_raise_no_alarm(kimbal, pipeline):
    train(kimbal, pipeline)
    for seed, rows in enumerate([1, 15, 30, 60, 3000], 1):
        assert not drift(kimbal, make_loans(rows, seed))["shifted"]
    assert not drift(kimbal, make_loans()[:900])["shifted"]
    assert drift(kimbal, make_loans(900, 9).eval("rate = rate + 8"))["score"]["status"] == "shifted"


def test_dates_may_move_on(kimbal):
    train(kimbal)
    assert not drift(kimbal, make_loans(500, 1, start="2024-01-01"))["shifted"]


def test_new_categories_new_gaps_and_the_share_flagged(kimbal):
    train(kimbal)
    new = make_loans(800, seed=1)
    new.loc[:6, "home"], new.loc[:4, "income"], new["rate"] = "boat", np.nan, new.rate + 7
    report = drift(kimbal, new)
    columns = {column["name"]: column for column in report["columns"]}
    assert (columns["home"]["new_categories"], columns["home"]["new_category_rows"]) == (["boat"], 7)
    assert (columns["income"]["new_gaps"], columns["bonus"]["new_gaps"]) == (5, 0)
    flagged = on_rows(kimbal, "predict", new).out.count("\nyes,") / 800
    assert report["flagged"]["now"] == pytest.approx(flagged)
    assert report["flagged"]["status"] == report["score"]["status"] == "shifted"
    text = on_rows(kimbal, "drift", new).out
    assert "`boat`" in text and "Shifted enough to act on: `rate`" in text


def test_a_model_without_a_summary_says_so_and_a_file_needs_rows(kimbal):
    train(kimbal)
    save(replace(open_model(Path("run"))[0], summary=None, imputer=None), Path("old.kimbal"))
    done = on_rows(kimbal, "drift", make_loans(), model="old.kimbal")
    assert done.status == 2 and "lacks the summary" in done.err
    assert on_rows(kimbal, "drift", make_loans()[:0]).status == 2


def test_the_summary_stops_growing_with_the_rows(kimbal):
    sizes = []
    for rows in (3_000, 12_000):
        train(kimbal, frame=make_loans(rows), out=rows)
        sizes.append(open_model(Path(str(rows)))[1].stat().st_size)
    assert abs(sizes[1] - sizes[0]) < 200


def test_a_common_decision_can_shift_though_its_share_cannot_double(kimbal):
    train(kimbal, "fit logistic | decide top(60%)")
    flagged = drift(kimbal, make_loans(2000, 1).eval("rate = rate + 5"))["flagged"]
    assert 0.75 < flagged["now"] < 1.5 * flagged["training"] and flagged["status"] == "shifted"


def test_only_rows_that_pass_the_models_where_are_counted(kimbal):
    train(kimbal, 'where rate > 15 and bad != "void" | fit logistic')
    kimbal("export", "run", "--to", "model", "--out", "m.kimbal")
    new = make_loans(900, 1)
    done = on_rows(kimbal, "drift", new, model="m.kimbal")
    assert done.status == 0 and f"`where rate > 15` leaves out {(new.rate <= 15).sum()} rows" in done.out
    filtered, by_hand = drift(kimbal, new), drift(kimbal, new[new.rate > 15])
    assert filtered == by_hand | {"left_out": (new.rate <= 15).sum()}
    done = on_rows(kimbal, "drift", new, "--all-rows", model="m.kimbal")
    assert done.status == 1 and "A `where` on `rate` chose the training rows" in done.out
    done = on_rows(kimbal, "drift", new[new.rate > 15], model="m.kimbal")
    assert done.status == 0 and "`where`" not in done.out


def test_a_card_says_that_its_score_has_no_index(kimbal):
    train(kimbal, "mine scorecard")
    kimbal("export", "run", "--to", "card", "--out", "a.card")
    assert "The score has no PSI" in on_rows(kimbal, "drift", make_loans(300, 1), model="a.card").out


def test_a_where_on_the_training_period_or_an_absent_column_is_not_applied(kimbal):
    steps = (
        'derive high = rate > 12 | where high and issued < "2023-11-01" | where year < 2024 and ward == "a"'
    )
    old = make_loans().assign(year=2023, ward=np.resize(["a", "a", "b"], 1200))
    train(kimbal, f"{steps} | fit logistic", old, ", use=[rate, income]")
    new = make_loans(900, 1, start="2023-10-01").assign(year=2024)
    assert drift(kimbal, new)["left_out"] == (new.rate <= 12).sum()


def test_a_where_hides_no_broken_feed(kimbal):
    train(kimbal, "where rate > 15 | fit logistic")
    new = make_loans(900, 1)
    for n_blank in (700, 900):
        worst = drift(kimbal, new.assign(rate=new.rate.mask(new.index < n_blank)))["columns"][0]
        assert (worst["name"], worst["status"]) == ("rate", "broken")
