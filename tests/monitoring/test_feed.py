"""A broken feed is refused with no output, and an honest file never is."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from tests.loans import answers, make_loans, on_rows, train

BREAKS = {
    "emptied": ("rate", lambda new: np.nan),
    "mostly emptied": ("rate", lambda new: new.rate.mask(new.index % 10 < 7)),
    "divided": ("rate", lambda new: new.rate / 100),
    "multiplied": ("rate", lambda new: new.rate * 100),
    "zeroed": ("rate", lambda new: 0),
    "in thousands": ("income", lambda new: new.income / 1000),
    "recoded": ("home", lambda new: new.home.str[:2]),
}


@pytest.mark.parametrize(("column", "broken"), BREAKS.values(), ids=BREAKS)
def test_a_broken_column_is_refused_by_name_unless_forced(kimbal, column, broken):
    loans = make_loans()
    train(kimbal, frame=loans.assign(income=loans.income.mask(loans.index == 0, 0)))
    new = make_loans(200, seed=1).assign(**{column: broken})
    done = on_rows(kimbal, "predict", new)
    assert (done.status, done.out) == (2, "") and f"`{column}`" in done.err and "--force" in done.err
    forced = on_rows(kimbal, "predict", new, "--force")
    assert len(answers(forced)) == 200 and "looks broken" in forced.err
    assert len(answers(on_rows(kimbal, "predict", new[:10]))) == 10
    with pytest.raises(kim.KimbalError, match=column):
        kim.load("run").predict(new)
    with pytest.warns(UserWarning) as caught:
        assert kim.load("run", force=True).predict(new).tolist() == answers(forced).prediction.tolist()
    assert "looks broken" in str(caught[0].message)


def test_honest_files_are_scored(kimbal):
    train(kimbal)
    new = make_loans(600, seed=1, start="2031-01-01")
    for rows in (new, new[new.home == "other"], new.nlargest(30, "income"), new.assign(bonus=np.nan)):
        assert len(answers(on_rows(kimbal, "predict", rows))) == len(rows)


def test_a_segment_may_lack_a_column_that_others_have(kimbal):
    def loans(seed):
        frame = make_loans(seed=seed)
        return frame.assign(income=frame.income.mask(frame.home == "other"))

    train(kimbal, frame=loans(0))
    new = loans(1)
    assert on_rows(kimbal, "predict", new[new.home == "other"]).status == 0
    assert on_rows(kimbal, "predict", new.assign(income=np.nan)).status == 2


def test_the_whole_of_a_long_file_is_judged_before_any_output(kimbal):
    train(kimbal)
    new = make_loans(60_000, seed=1)
    assert (
        len(answers(on_rows(kimbal, "predict", new.assign(rate=new.rate.mask(new.index < 25_000))))) == 60_000
    )
    done = on_rows(kimbal, "predict", new.assign(rate=new.rate.mask(new.index > 25_000)))
    assert (done.status, done.out) == (2, "")


def test_rows_may_come_from_a_pipe(kimbal, command):
    train(kimbal)
    new = make_loans(50, seed=1)

    def piped(frame):
        words = [command, "predict", "run", "-"]
        return subprocess.run(words, input=frame.to_csv(index=False), capture_output=True, text=True)

    assert piped(new).stdout == on_rows(kimbal, "predict", new).out
    refused = piped(new.assign(rate=np.nan))
    assert (refused.returncode, refused.stdout) == (2, "")


def test_an_estimator_only_warns():
    X = pd.DataFrame({"x": np.linspace(5, 25, 200)})
    model = kim.estimator("fit tree").fit(X, X.x > 20)
    with pytest.warns(UserWarning, match="`x` is far from its training values"):
        assert not model.predict(X / 100).any()
