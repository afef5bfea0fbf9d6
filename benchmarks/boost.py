"""Fitting and predicting with `mine boost`, beside imbalanced-learn's balanced forest."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.metrics import roc_auc_score

import kimbal_dsl as kim
from benchmarks.harness import DATA, Case, report

FILES = ("papers/haberman.csv", "papers/german.csv", "mining/mammography.csv.gz", "mining/adult.csv.gz")


def _compare_aucs(y: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> str:
    return f"AUC {roc_auc_score(y, ours[:, 1]):.3f} against {roc_auc_score(y, theirs[:, 1]):.3f}"


def cases() -> Iterator[Case]:
    """Each tool gets the table in its own form: the forest's categories are already one-hot."""
    for file in FILES:
        frame = pd.read_csv(DATA / file).sample(frac=1, random_state=0)
        X, y = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        one_hot, n_train = pd.get_dummies(X).to_numpy(np.float32), len(y) * 4 // 5
        name = file.partition("/")[2].partition(".")[0]
        ours, peer = (
            kim.estimator("mine boost", random_state=0),
            BalancedRandomForestClassifier(random_state=0),
        )
        yield Case(
            "Fit a scorecard",
            f"{name}, {n_train:,} rows",
            partial(ours.fit, X[:n_train], y[:n_train]),
            "balanced forest",
            partial(peer.fit, one_hot[:n_train], y[:n_train]),
        )
        yield Case(
            "Predict with a scorecard",
            f"{name}, {len(y) - n_train:,} rows",
            partial(ours.fit(X[:n_train], y[:n_train]).predict_proba, X[n_train:]),
            "balanced forest",
            partial(peer.fit(one_hot[:n_train], y[:n_train]).predict_proba, one_hot[n_train:]),
            partial(_compare_aucs, y[n_train:]),
        )


if __name__ == "__main__":
    report(cases())
