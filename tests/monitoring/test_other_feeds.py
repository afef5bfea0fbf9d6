"""Broken feeds beyond a fitted model's `predict`: test files, typed cards and derived columns."""

import json
from pathlib import Path

import pytest

import kimbal_dsl as kim
from tests.loans import make_loans, on_rows, train

TYPED = "outcome bad: no, yes\npredict yes from 2\ncolumn rate\n <= 12 0\n > 12 +2\n"
LATER = make_loans(300, seed=1)


def score_on(kimbal, test, pipeline="fit logistic", columns="rate, income, home", training=None):
    (make_loans() if training is None else training).to_csv("train.csv", index=False)
    test.to_csv("later.csv", index=False)
    spec = f'data "train.csv"(target=bad, use=[{columns}]) | {pipeline} | eval auc test="later.csv"'
    done = kimbal("run", "-e", spec, "--jobs", 1)
    assert done.status == 0, done.err
    return done


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rate": None}, "`rate` is empty in 300 of 300 rows"),
        ({"rate": LATER.rate / 100}, "`rate` is far from its training values"),
        ({"home": "code 7"}, "`home` has a value that training lacked"),
    ],
)
def test_a_broken_test_file_is_named(kimbal, change, cause):
    assert f"`later.csv` looks broken: {cause}" in score_on(kimbal, LATER.assign(**change)).err


def test_a_saved_model_names_a_broken_test_file_once(kimbal):
    train(kimbal)
    done = score_on(kimbal, LATER.assign(rate=None), 'fit saved("run")')
    assert "For `run`, `later.csv` looks broken: `rate` is empty" in done.err
    assert done.err.count("looks broken") == 1


def test_a_sound_test_file_is_not_blamed_for_rows_equal_by_chance(kimbal):
    done = score_on(kimbal, LATER, columns="home")
    assert "looks broken" not in done.err and "also training rows" not in done.err
    assert "also training rows" in score_on(kimbal, make_loans(), columns="home").err


def test_a_test_file_of_one_class_gives_no_verdict_on_guessing(kimbal):
    done = score_on(kimbal, LATER[LATER.bad == "no"])
    assert "hold one class" in done.out and "do not beat guessing" not in done.out


def test_a_typed_card_refuses_a_blank_column_unless_it_has_a_line_for_gaps(kimbal):
    Path("typed.card").write_text(TYPED)
    blank = LATER.assign(rate=None)
    done = on_rows(kimbal, "predict", blank, model="typed.card")
    assert (done.status, done.out) == (2, "") and "no `missing` line" in done.err
    with pytest.raises(kim.KimbalError, match="`rate` is empty"):
        kim.load("typed.card").predict(blank)
    assert on_rows(kimbal, "predict", blank, "--force", model="typed.card").status == 0
    assert on_rows(kimbal, "predict", blank[:5], model="typed.card").status == 0
    Path("typed.card").write_text(TYPED + " missing +2\n")
    assert on_rows(kimbal, "predict", blank, model="typed.card").status == 0


def test_a_column_added_to_a_fitted_card_is_checked_too(kimbal):
    train(kimbal, "mine scorecard")
    kimbal("export", "run", "--to", "card", "--out", "a.card")
    Path("a.card").write_text(Path("a.card").read_text() + "\ncolumn arrears\n <= 0 0\n > 0 +5\n")
    assert on_rows(kimbal, "predict", LATER.assign(arrears=1), model="a.card").status == 0
    done = on_rows(kimbal, "predict", LATER.assign(arrears=None), model="a.card")
    assert done.status == 2 and "`arrears` is empty" in done.err


def test_a_derived_columns_fault_names_its_sources_and_a_range_that_excludes_the_example(kimbal):
    loans = make_loans()
    loans.loc[0, "income"] = 1
    train(kimbal, "derive burden = rate / income | fit logistic", loans, ", use=burden")
    done = on_rows(kimbal, "predict", LATER.assign(income=LATER.income / 1000))
    assert "`burden` (from `rate`, `income`) is far" in done.err and "sizes of mostly" in done.err


def test_folds_do_not_widen_a_saved_models_interval(kimbal):
    train(kimbal)
    LATER.to_csv("later.csv", index=False)

    def interval(spec):
        [result] = json.loads(kimbal("run", "-e", spec, "--json", "--jobs", 1).out)["results"]
        return [result["metrics"]["slope"][end] for end in ("low", "high")]

    at_once = interval('data "train.csv"(target=bad) | fit saved("run") | eval slope test="later.csv"')
    assert interval('data "later.csv"(target=bad) | fit saved("run") | eval slope') == pytest.approx(at_once)
