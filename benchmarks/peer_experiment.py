"""SMOTE and 25 bagged trees at 10 folds × 20 runs in imbalanced-learn, on the CSV files named."""

import json
import sys

import numpy as np
import pandas as pd
from imblearn.metrics import geometric_mean_score
from imblearn.over_sampling import SMOTE
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold


def gmean_and_auc(path: str) -> tuple[float, float]:
    frame = pd.read_csv(path)
    X = pd.get_dummies(frame.iloc[:, :-1]).to_numpy(float)
    y = (frame.iloc[:, -1] == frame.iloc[:, -1].value_counts().idxmin()).to_numpy(int)
    gmeans, aucs = [], []
    for run in range(20):
        proba = np.empty(len(y))
        for train, test in StratifiedKFold(10, shuffle=True, random_state=run).split(X, y):
            rows, labels = SMOTE(random_state=run).fit_resample(X[train], y[train])
            model = BaggingClassifier(n_estimators=25, random_state=run).fit(rows, labels)
            proba[test] = model.predict_proba(X[test])[:, 1]
            aucs.append(roc_auc_score(y[test], proba[test]))
        gmeans.append(geometric_mean_score(y, (proba > 0.5).astype(int)))
    return float(np.mean(gmeans)), float(np.mean(aucs))


if __name__ == "__main__":
    print(json.dumps([gmean_and_auc(path) for path in sys.argv[1:]]))
