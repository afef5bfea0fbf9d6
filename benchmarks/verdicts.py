"""How often kimbal's verdicts are wrong on tables of noise, and how often they find a real signal.

Run `python -m benchmarks.verdicts [TABLES] [SPLIT...]`. The first table gives, by kind of split, how often
something beats guessing and how often `compare` is significant: on noise, and between two equally good
pipelines, for which beating guessing is the power. The second, unless splits are named, gives the best of 30
pipelines, with and without correction.
"""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import pandas as pd

import kimbal_dsl as kim
from kimbal_dsl.evaluation.significance import ALPHA
from kimbal_dsl.plugin import Context, Count, Table, method

ROWS, COLUMNS, RARE_SHARE = 300, 5, 0.2
GROUP_ROWS = 5  # Rows of one subject, who has one class and one set of traits.
PERSISTENCE = 0.8  # The autocorrelation of the columns and of the risk in a table that follows time.
SIGNAL = 1.0  # The weight of each of two real columns in the risk, beside noise of unit variance.
SPLITS = {
    "cv": "cv=10",
    "runs": "cv=5 runs=4",
    "holdout": "holdout=30%",
    "holdout, runs": "holdout=30% runs=5",
    "test file": 'test="{test}"',
    "group": "cv=5 group=subject",
    "time": "cv=5 time=day",
    "time, holdout": "holdout=40% time=day",
    "labelled": "labelled=20% runs=5",
}
# On noise, these differ only in their cut-off.
UNLIKE = "let a = fit nb\nlet b = resample undersample | fit nb\n"
# Each is blind to one of two columns that bear equally on the class, so neither is better.
EQUALS = "".join(
    f"let {name} = resample blank(column={column}) | fit logistic(balance=true)\n"
    for name, column in (("a", 0), ("b", 1))
)
MANY = f"resample undersample | fit knn(k={list(range(1, 31))})"
METRICS = ("gmean", "auc")


@method("resample", example="resample blank(column=0)")
def blank(
    table: Table, context: Context, *, column: Annotated[int, Count("Its position", least=0)] = 0
) -> Table:
    """Sets a column of the training rows to 0, so that no model can learn from it."""
    return replace(table, X=table.X * (np.arange(table.X.shape[1]) != column))


def made_table(rng: np.random.Generator, split: str, signal: float = 0.0) -> pd.DataFrame:
    """A table with the structure that the split is for. Without `signal`, no column bears on `y`."""
    values = rng.normal(size=(ROWS, COLUMNS + 1))
    extra = {}
    if split == "group":
        extra["subject"] = np.arange(ROWS) // GROUP_ROWS
        values = values[extra["subject"]]
        values[:, 1:] += 0.5 * rng.normal(size=(ROWS, COLUMNS))
    elif split.startswith("time"):
        extra["day"] = pd.date_range("2024-01-01", periods=ROWS)
        for row in range(1, ROWS):
            values[row] = PERSISTENCE * values[row - 1] + np.sqrt(1 - PERSISTENCE**2) * values[row]
    risk = values[:, 0] + signal * (values[:, 1] + values[:, 2])
    y = np.where(risk > np.quantile(risk, 1 - RARE_SHARE), "yes", "no")
    return pd.DataFrame(values[:, 1:]).add_prefix("x").assign(**extra, y=y)


def run_pair(pipelines: str, split: str, seed: int, signal: float = 0.0) -> list[bool]:
    """Whether `compare` is significant on each metric, and whether either pipeline beats guessing."""
    rng = np.random.default_rng(seed)
    with TemporaryDirectory() as folder:
        test = Path(folder) / "test.csv"
        made_table(rng, split, signal).to_csv(test, index=False)
        options = SPLITS[split].format(test=test.as_posix())
        spec = f"{pipelines}try a, b | eval {', '.join(METRICS)} {options} seed={seed} | compare baseline=a"
        run = kim.run(spec, made_table(rng, split, signal), out=Path(folder) / "run", jobs=1)
        tests = run.comparisons
        return [*((tests.p[tests.metric == m] < ALPHA).any() for m in METRICS), run.guessing.beats.any()]


def run_many(seed: int) -> list[float]:
    """The winner's AUC on noise and whether its interval excludes a half: as it stands, then corrected."""
    run = kim.run(
        f"{MANY} | eval auc cv=5 seed={seed}", made_table(np.random.default_rng(seed), "cv"), jobs=1
    )
    own, best = run.results.loc[run.results.auc.idxmax()], run.best.iloc[0]
    return [
        own.auc,
        own.auc_low > 0.5,
        best["mean"],
        not best.low <= 0.5 <= best.high,
        run.guessing.beats.any(),
    ]


def print_splits(n_tables: int, splits: Iterable[str]) -> None:
    print("| Split | Noise: beats guessing | Noise: gmean | Equals: gmean | Equals: auc | Equals: power |")
    print("|---|" + "--:|" * 5)
    for split in splits:
        noise, equals = (
            np.mean([run_pair(pipelines, split, seed, signal) for seed in range(n_tables)], 0)
            for pipelines, signal in ((UNLIKE, 0.0), (EQUALS, SIGNAL))
        )
        print(f"| {split} | {' | '.join(f'{s:.1%}' for s in (noise[2], noise[0], *equals))} |", flush=True)


def print_best_of_many(n_tables: int) -> None:
    own, own_wrong, best, best_wrong, beats = np.mean([run_many(seed) for seed in range(n_tables)], 0)
    print("\n| The best of 30 on noise | Mean AUC | Interval excludes 0.5 |\n|---|--:|--:|")
    print(f"| As it stands | {own:.3f} | {own_wrong:.1%} |\n| Corrected | {best:.3f} | {best_wrong:.1%} |")
    print(f"\nAny of them beats guessing in {beats:.1%} of the tables.")


if __name__ == "__main__":
    n_tables = int(sys.argv[1]) if sys.argv[1:] else 100
    print_splits(n_tables, sys.argv[2:] or SPLITS)
    if not sys.argv[2:]:
        print_best_of_many(n_tables // 4)
