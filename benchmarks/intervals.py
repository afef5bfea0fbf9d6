"""How often a 95% interval holds the score that the final model gets on the rest of a large table.

Run `python -m benchmarks.intervals [STUDIES] [TABLE...]`. Each study draws its rows anew from the table.
Of mammography's, about nine are rare. With 200 studies, a share near 95% has a standard error of 1.5 points.

The metrics equal their peers' in the tests, so the true scores come from the same functions.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

import kimbal_dsl as kim
from benchmarks.harness import DATA
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.evaluation.predictions import HeldOutPredictions, OperatingCondition

STUDIES, ROWS, FRESH_ROWS = 200, 400, 10_000
PIPELINES = ("fit logistic(balance=true)", "resample smote | fit tree", "resample undersample | fit bagging")
NAMES = (
    *("gmean", "auc", "prauc", "recall", "mcc", "accuracy", "npv"),
    *("brier", "logloss", "slope", "intercept", "ks", "lift", "net_benefit"),
)
SPEC = "".join(f"let p{index} = {text}\n" for index, text in enumerate(PIPELINES))
SPEC += f"try p0, p1, p2 | eval {', '.join(NAMES)} cv=10 runs=2"


def populations() -> Iterator[tuple[str, pd.DataFrame]]:
    """Tables whose last column is True for the rare class."""
    for name in ("adult", "letter", "mammography"):
        frame = pd.read_csv(DATA / "mining" / f"{name}.csv.gz", na_values="?")
        labels = frame.pop(frame.columns[-1])
        rare = labels.isin(list("AEIOU")) if name == "letter" else labels == labels.value_counts().idxmin()
        yield name, frame.assign(rare=rare)
        if name == "letter":
            yield "letter, H alone", frame.assign(rare=labels == "H")
            yield "letter, shuffled", frame.assign(rare=np.random.default_rng(0).permutation(rare))


def coverage_flags(population: pd.DataFrame, seed: int) -> Iterator[list[float]]:
    """For each pipeline, 1 where a metric's interval holds the score on fresh rows; NaN if either lacks."""
    sample = population.sample(ROWS + FRESH_ROWS, random_state=seed)
    study, fresh = sample[:ROWS].reset_index(drop=True), sample[ROWS:]
    results = kim.run(SPEC, study, jobs=1).results.to_dict("records")
    condition = OperatingCondition(cost=1 / study.rare.mean() - 1)
    for text, result in zip(PIPELINES, results, strict=True):
        model = kim.estimator(text, random_state=seed).fit(study.iloc[:, :-1], study.rare)
        y, labels = fresh.rare.to_numpy(int), model.predict(fresh).astype(int)
        predictions = HeldOutPredictions(
            y, labels, model.predict_proba(fresh), 1, operating_condition=condition
        )
        low, high = (np.array([result[f"{name}_{end}"] for name in NAMES]) for end in ("low", "high"))
        truth = np.array([METRICS[name].score(predictions) for name in NAMES])
        yield np.where(np.isnan(low + truth), np.nan, (low <= truth) & (truth <= high)).tolist()


if __name__ == "__main__":
    n_studies = int(sys.argv[1]) if sys.argv[1:] else STUDIES
    print(f"| Table | Pipeline | {' | '.join(NAMES)} |\n|---|---|{'--:|' * len(NAMES)}")
    for name, population in populations():
        if sys.argv[2:] and name not in sys.argv[2:]:
            continue
        flags = [list(coverage_flags(population, seed)) for seed in range(n_studies)]
        for text, shares in zip(PIPELINES, np.nanmean(flags, 0), strict=True):
            cells = [name, "`" + text.replace("|", "\\|") + "`", *(f"{share:.0%}" for share in shares)]
            print(f"| {' | '.join(cells)} |", flush=True)
