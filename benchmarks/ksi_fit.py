"""Times `ksi` on one table and scores a tree after it, in whichever release of kimbal this Python has.

The table is a Parquet file whose target is `y`, or the rows, columns and rare share of one to make.
"""

import json
import sys
import time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold

import kimbal_dsl as kim

TEST_ROWS = 50_000


def resample(X: Any, y: np.ndarray, seed: int = 0) -> tuple[float, Any, np.ndarray]:
    start = time.process_time()
    rows, labels = kim.sampler("ksi", random_state=seed).fit_resample(X, y)
    return time.process_time() - start, rows, labels


def predict(rows: Any, labels: np.ndarray, test: Any) -> np.ndarray:
    return kim.estimator("fit tree", random_state=0).fit(rows, labels).predict(test)


def gmean(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.sqrt(predicted[y == 1].mean() * (1 - predicted[y == 0].mean())))


def on_real_table(path: str) -> tuple[float, float]:
    """The quickest of two fits on all rows, and the G-mean over five folds."""
    X = pd.read_parquet(path)
    target = X.pop("y")
    y = (target == target.value_counts().idxmin()).to_numpy(int)
    predicted = np.empty(len(y))
    for fold, (train, test) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)):
        predicted[test] = predict(*resample(X.iloc[train], y[train], fold)[1:], X.iloc[test])
    return min(resample(X, y)[0] for _ in range(2)), gmean(y, predicted)


def on_made_table(n_rows: int, width: int, share: float) -> tuple[float, float]:
    """The quickest of two fits, or one if it is long, and the G-mean on new rows."""
    X, y = make_classification(
        n_rows + TEST_ROWS, width, n_informative=width // 2, weights=[1 - share], flip_y=0, random_state=1
    )
    resample(X[:20_000], y[:20_000])  # Compiles.
    seconds, rows, labels = resample(X[:n_rows], y[:n_rows])
    score = gmean(y[n_rows:], predict(rows, labels, X[n_rows:]))
    del rows
    return (seconds if seconds > 3 else min(seconds, resample(X[:n_rows], y[:n_rows])[0])), score


if __name__ == "__main__":
    words = sys.argv[1:]
    is_file = len(words) == 1
    print(json.dumps(on_real_table(*words) if is_file else on_made_table(*map(json.loads, words))))
