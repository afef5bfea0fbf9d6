"""A made-up loan book, for the tests of saved models on new rows."""

import io

import numpy as np
import pandas as pd


def make_loans(rows=1200, seed=0, start="2023-01-01"):
    """`rate`, `income` and `home` bear on `bad`; `bonus` is mostly blank, and `issued` spans a year."""
    rng = np.random.default_rng(seed)
    rate, income = rng.uniform(5, 25, rows).round(2), rng.lognormal(11, 0.5, rows).round()
    home = rng.choice(["own", "rent", "other"], rows, p=[0.5, 0.35, 0.15])
    logit = -2.2 + 0.25 * (rate - 15) - 1.5 * (np.log(income) - 11) + 1.2 * (home == "rent")
    issued = pd.Timestamp(start) + pd.to_timedelta(rng.integers(0, 365, rows), "D")
    return pd.DataFrame(
        {
            "id": [f"{seed}{row:06d}" for row in range(rows)],
            "rate": rate,
            "income": income,
            "home": home,
            "bonus": np.where(rng.random(rows) < 0.8, np.nan, rng.integers(1, 90, rows)),
            "issued": issued.strftime("%Y-%m-%d"),
            "bad": np.where(rng.random(rows) < 1 / (1 + np.exp(-logit)), "yes", "no"),
        }
    )


def train(kimbal, pipeline="fit logistic", frame=None, options="", out="run"):
    """Fit `pipeline` on the loans, in the run folder `out`."""
    (make_loans() if frame is None else frame).to_csv("train.csv", index=False)
    spec = f'data "train.csv"(target=bad, drop=id{options}) | {pipeline}'
    done = kimbal("run", "-e", spec, "--out", out, "--jobs", 1)
    assert done.status == 0, done.err


def on_rows(kimbal, command, frame, *flags, model="run"):
    frame.to_csv("new.csv", index=False)
    return kimbal(command, model, "new.csv", *flags)


def answers(done):
    assert done.status == 0, done.err
    return pd.read_csv(io.StringIO(done.out), dtype={"id": str}, keep_default_na=False)
