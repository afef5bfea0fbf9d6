"""`vote logistic`, `mine cpar`, `mine ripper` and `fit gbm` beside wittgenstein and a tuned LightGBM.

Run `python -m benchmarks.rule_learners`. The tables are those of `benchmarks.scorecards`, and defaults were
chosen on other folds of its development group. Learners take turns on each fold, so that their times compare.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

from benchmarks.scorecards import PEERS, tables
from kimbal_dsl.datasets.frames import encode_xy
from kimbal_dsl.engine.fitting import FitState, fit_chains
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study

PIPELINES = (
    "resample ksi | mine car | vote first",
    "resample ksi | mine car | vote logistic",
    "fit logistic",
    "mine cpar",
    "resample ksi | mine cpar",
    "mine ripper",
    "fit gbm",
)
# The test rows' classes, their scores, the CPU seconds of the fit and its predictions, and the rules.
Outcome = tuple[np.ndarray, np.ndarray, float, int]


def run_kimbal(pipeline: str, X: pd.DataFrame, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Outcome:
    """As a fold of `eval auc, gmean` does it."""
    [trial] = prepare_study(SpecText(f"data iris | {pipeline}")).trials
    chain, (table, _) = tuple(choice.step for choice in trial.pipeline.choices), encode_xy(X, y)
    start = time.process_time()
    [(_, fit)] = fit_chains(FitState.start(table.take(train)), [chain], (0,), inspected=False)
    prediction = fit.uncalibrated_pipeline().predict(table.X[test])
    return (
        prediction.labels,
        prediction.proba[:, 1],
        time.process_time() - start,
        fit.output.rule_count() or 0,
    )


def run_wittgenstein(X: pd.DataFrame, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Outcome:
    from wittgenstein import RIPPER

    X = X.apply(lambda c: c if c.dtype.kind in "fi" else c.astype(object).fillna("?").map(str).astype(object))
    model, start = RIPPER(random_state=0), time.process_time()
    model.fit(X.iloc[train], y[train], pos_class=1)
    labels = np.array(model.predict(X.iloc[test]), int)
    seconds = time.process_time() - start
    return labels, model.predict_proba(X.iloc[test])[:, 1], seconds, len(model.ruleset_.rules)


def run_lightgbm(X: pd.DataFrame, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Outcome:
    start = time.process_time()
    risks = PEERS["LightGBM"](X.iloc[train], y[train])(X.iloc[test])
    return (risks > 0.5).astype(int), risks, time.process_time() - start, 0


def main() -> None:
    peers = {"wittgenstein": run_wittgenstein, "LightGBM": run_lightgbm}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--group", choices=("development", "fresh"), default="development")
    parser.add_argument("--models", nargs="+", default=[*PIPELINES, *peers])
    options = parser.parse_args()
    learners = {model: peers.get(model, partial(run_kimbal, model)) for model in options.models}
    records = []
    for name, X, y in tables(options.group):
        for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
            for learner, run in learners.items():
                if len(records) < len(learners):
                    run(X, y, train, test)  # Compiles and imports.
                labels, scores, seconds, rules = run(X, y, train, test)
                gmean = np.sqrt(recall_score(y[test], labels, average=None).prod())
                records.append((name, learner, roc_auc_score(y[test], scores), gmean, seconds, rules))
    results = pd.DataFrame(records, columns=["table", "learner", "AUC", "G-mean", "seconds", "rules"])
    print(results.drop(columns="table").groupby("learner", sort=False).mean().round(3).to_string())
    for figure in ("AUC", "G-mean", "seconds"):
        by_table = results.pivot_table(figure, "learner", "table", sort=False)
        print(f"\n{figure}\n{by_table.round(3).to_string()}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
