"""`predict --keep`, `predict --reasons` and `kim.load`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer, roc_auc_score

import kimbal_dsl as kim
from tests.loans import answers, make_loans, on_rows, train


def test_kept_cells_are_copied_as_written(kimbal):
    train(kimbal)
    ids = ["007", "1.10", "NA", "", 'a,"b"', "1e5", "12345678901234567890", "-5", "é\nx", "=1+1"]
    new = make_loans(10, seed=1).assign(id=ids, rate="07.50")
    found = answers(on_rows(kimbal, "predict", new, "--keep", "id,rate"))
    assert list(found)[:3] == ["id", "rate", "prediction"]
    assert found.id.tolist() == [*ids[:-1], "'=1+1"]
    assert on_rows(kimbal, "predict", new, "--keep", "rate").out.count("\n07.50,") == 10
    make_loans(10, seed=1).assign(id=2**60 + np.arange(10)).to_parquet("new.parquet")
    assert answers(kimbal("predict", "run", "new.parquet", "--keep", "id")).id[1] == str(2**60 + 1)


def test_kept_cells_stay_with_their_rows_in_a_long_file(kimbal):
    train(kimbal)
    new = make_loans(40_000, seed=1)
    found = answers(on_rows(kimbal, "predict", new, "--keep", "id"))
    assert found.id.tolist() == new.id.tolist()
    assert np.allclose(found.p_yes, kim.load("run").predict_proba(new)[:, 1])


@pytest.mark.parametrize(("name", "message"), [("idd", "did you mean `id`"), ("why", "has a column of that")])
def test_a_bad_kept_column_is_refused(kimbal, name, message):
    train(kimbal)
    done = on_rows(kimbal, "predict", make_loans(5).assign(why=1), "--keep", name)
    assert (done.status, done.out) == (2, "") and message in done.err


@pytest.mark.parametrize("pipeline", ["fit logistic", "fit forest", "fit nb", "reduce pca | fit logistic"])
def test_the_first_reason_is_the_one_unusual_cell(kimbal, pipeline):
    train(kimbal, pipeline, make_loans(3000)[["id", "rate", "income", "bad"]])
    new = pd.DataFrame({"rate": [24.5, 16, 5.5], "income": [56_000, 12_000, 62_000]})
    found = answers(on_rows(kimbal, "predict", new, "--reasons", 3))
    assert found.prediction.tolist()[2] == "no"
    for row, cell in enumerate(["rate = 24.5", "income = 12000"]):
        assert (found.reason_1[row] == cell) == (found.prediction[row] == "yes")
    assert (found.reason_1[2], set(found.reason_3)) == ("rate = 5.5", {""})


def test_logistic_reasons_rank_the_columns_by_their_shift_of_the_log_odds(kimbal):
    loans = make_loans()[["id", "rate", "income", "home", "bad"]]
    train(kimbal, frame=loans)
    model, new = kim.load("run"), make_loans(15, seed=1)
    found = answers(on_rows(kimbal, "predict", new, "--reasons", 1))

    def logit(frame):
        return np.log(model.predict_proba(frame)) @ [-1, 1]

    for row in range(len(new)):
        copies, sign = new.iloc[[row] * len(loans)], 1 if found.prediction[row] == "yes" else -1
        shifts = {
            name: sign
            * (logit(new[row : row + 1])[0] - logit(copies.assign(**{name: loans[name].values})).mean())
            for name in ("rate", "income", "home")
        }
        best = max(shifts, key=shifts.get)
        assert found.reason_1[row].partition(" ")[0] == (best if shifts[best] > 0 else "")


def test_a_loaded_model_is_a_fitted_classifier_that_is_never_refitted(kimbal):
    def loans(seed):
        frame = make_loans(seed=seed)
        return frame.assign(bad=(frame.bad == "yes").astype(int))

    train(kimbal, "fit logistic, tree", loans(0))
    kimbal("export", "run", "--to", "model", "--pipeline", "tree")
    new = loans(1)
    found = answers(on_rows(kimbal, "predict", new, "--pipeline", "tree"))
    for model in (kim.load("run", "tree"), pickle.loads(pickle.dumps(kim.load("model.kimbal")))):
        assert is_classifier(model) and model.classes_.tolist() == [0, 1] and len(model.rules_) > 1
        assert model.fit(new, 1 - new.bad).predict(new).tolist() == found.prediction.tolist()
        assert get_scorer("roc_auc")(model, new, new.bad) == pytest.approx(roc_auc_score(new.bad, found.p_1))
    for path, message in {"absent": "there is no", "new.csv": "is a data file"}.items():
        with pytest.raises(kim.KimbalError, match=message):
            kim.load(path)
