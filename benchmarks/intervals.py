"""How often a 95% interval holds the score that the final model gets on the rest of a large table.

Run `python -m benchmarks.intervals`. Each study draws its rows anew from the table.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn import metrics

import kimbal_dsl as kim
from benchmarks.harness import DATA

STUDIES, ROWS, FRESH_ROWS = 100, 400, 10_000
PIPELINES = ("fit logistic(balance=true)", "resample smote | fit tree", "resample undersample | fit bagging")
METRICS = {
    "gmean": lambda y, predicted, risk: metrics.recall_score(y, predicted, average=None).prod() ** 0.5,
    "auc": lambda y, predicted, risk: metrics.roc_auc_score(y, risk),
    "prauc": lambda y, predicted, risk: metrics.average_precision_score(y, risk),
    "recall": lambda y, predicted, risk: predicted[y].mean(),
    "mcc": lambda y, predicted, risk: metrics.matthews_corrcoef(y, predicted),
    "accuracy": lambda y, predicted, risk: (y == predicted).mean(),
    "brier": lambda y, predicted, risk: ((y - risk) ** 2).mean(),
}
SPEC = "".join(f"let p{index} = {text}\n" for index, text in enumerate(PIPELINES))
SPEC += f"try p0, p1, p2 | eval {', '.join(METRICS)} cv=10 runs=2"


def populations() -> Iterator[tuple[str, pd.DataFrame]]:
    """Tables whose last column is True for the rare class."""
    for name in ("adult", "letter", "mammography"):
        frame = pd.read_csv(DATA / "mining" / f"{name}.csv.gz", na_values="?")
        labels = frame.pop(frame.columns[-1])
        rare = labels.isin(list("AEIOU")) if name == "letter" else labels == labels.value_counts().idxmin()
        yield name, frame.assign(rare=rare)
        if name == "letter":
            yield "letter, shuffled", frame.assign(rare=np.random.default_rng(0).permutation(rare))


def coverage_flags(population: pd.DataFrame, seed: int) -> Iterator[list[bool]]:
    """For each pipeline, whether each metric's interval holds the score on fresh rows."""
    sample = population.sample(ROWS + FRESH_ROWS, random_state=seed)
    study, fresh = sample[:ROWS].reset_index(drop=True), sample[ROWS:]
    results = kim.run(SPEC, study, jobs=1).results.to_dict("records")
    for text, result in zip(PIPELINES, results, strict=True):
        model = kim.estimator(text, random_state=seed).fit(study.iloc[:, :-1], study.rare)
        outcome = fresh.rare.to_numpy(), model.predict(fresh), model.predict_proba(fresh)[:, 1]
        yield [
            result[f"{m}_low"] <= true_score(*outcome) <= result[f"{m}_high"]
            for m, true_score in METRICS.items()
        ]


if __name__ == "__main__":
    print(f"| Table | {' | '.join(METRICS)} |\n|---|{'--:|' * len(METRICS)}")
    for name, population in populations():
        shares = np.mean([row for seed in range(STUDIES) for row in coverage_flags(population, seed)], 0)
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)
