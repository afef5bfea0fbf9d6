"""The headline line and the starter spec, as whole processes beside an earlier release of kimbal.

KIMBAL_BENCHMARK_RELEASE is the Python of an environment with that release; else only this one is timed.
`python -m benchmarks.release [tables] [headline] [starter]` runs the parts named, or all three. To keep it
to minutes, each has fewer folds than its spec, the same on both sides. That gives start-up more weight.
"""

import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sklearn.datasets import make_classification

from benchmarks.harness import DATA, Spent, whole_process

RELEASE = os.environ.get("KIMBAL_BENCHMARK_RELEASE")
HEADLINE = "resample ksi(k=auto) | mine car(minsup=10%, minconf=60%) | eval gmean, auc"
TABLES = [
    *(DATA / "tables" / f"{name}.parquet" for name in ("caravan", "cells", "crash")),
    DATA.parent / "cases" / "flags.csv",
]
RARE_SHARES = (0.05, 0.002)
# From a release's Python and a table to the spec that is timed.
SpecWriter = Callable[[str, Path], str]


class Measured(NamedTuple):
    """A run's resources, its folder's size, and its best G-mean."""

    spent: Spent
    disk_megabytes: float
    gmean: float


def _kimbal(python: str, folder: Path, *words: str | Path) -> Spent:
    own_path = {} if python == sys.executable else {"PYTHONPATH": ""}
    return whole_process(["-m", "kimbal_dsl", *words], folder, python=python, **own_path)


def _measure(python: str, write_spec: SpecWriter, table: Path) -> Measured:
    with tempfile.TemporaryDirectory() as name:
        spent = _kimbal(python, Path(name), "run", "--jobs=1", "--out=run", "-e", write_spec(python, table))
        size = sum(path.stat().st_size for path in Path(name).rglob("*") if path.is_file())
        return Measured(spent, size / 1e6, pd.read_csv(Path(name, "run", "results.csv"))["gmean"].max())


def _headline_spec(options: str, python: str, table: Path) -> str:
    return f'data "{table}"(target=y) | {HEADLINE} {options}'


def _starter_spec(python: str, table: Path) -> str:
    """That release's own pipelines, on one split."""
    spec = _kimbal(python, table.parent, "new", table, "--target=y", "--out=-").output
    return re.sub(r"cv=\d+ runs=\d+|holdout=\d+%", "holdout=50%", spec)


def _made_table(folder: Path, rows: int, rare_share: float) -> Path:
    """The first rows of one table of 300,000 × 30."""
    X, y = make_classification(
        300_000, 30, n_informative=15, weights=[1 - rare_share], flip_y=0, random_state=1
    )
    path = folder / f"{rows}-{rare_share}.parquet"
    pd.DataFrame(X.round(4)).add_prefix("x").assign(y=y).head(rows).to_parquet(path)
    return path


def _compare(work: str, name: str, write_spec: SpecWriter, table: Path, tenth: Path | None = None) -> float:
    """Print a row, and return the ratio of the release's CPU time to ours; NaN without a release."""
    ours = _measure(sys.executable, write_spec, table)
    seconds, ratio, theirs = ours.spent.processor, float("nan"), " | | | |"
    growth = f"{seconds / _measure(sys.executable, write_spec, tenth).spent.processor:.1f}×" if tenth else ""
    if RELEASE:
        old = _measure(RELEASE, write_spec, table)
        ratio, theirs = old.spent.processor / seconds, f"{_cells(old)} | {old.spent.processor / seconds:.1f}×"
    print(f"| {work} | {name} | {_cells(ours)} | {growth} | {theirs} |", flush=True)
    return ratio


def _cells(run: Measured) -> str:
    return (
        f"{run.spent.processor:.1f} | {run.spent.megabytes:.0f} | {run.disk_megabytes:.0f} | {run.gmean:.3f}"
    )


def _on_made_tables(work: str, write_spec: SpecWriter, folder: Path) -> list[float]:
    ratios = []
    for share in RARE_SHARES:
        table, tenth = (_made_table(folder, rows, share) for rows in (300_000, 30_000))
        ratios.append(_compare(work, f"300,000 × 30, {share:.1%} rare", write_spec, table, tenth))
    return ratios


def _on_real_tables(work: str, write_spec: SpecWriter, folder: Path) -> list[float]:
    return [_compare(work, table.stem, write_spec, table) for table in TABLES]


PARTS: dict[str, tuple[str, SpecWriter, Callable[[str, SpecWriter, Path], list[float]]]] = {
    "tables": ("Headline, 10 folds × 2 runs", partial(_headline_spec, "cv=10 runs=2"), _on_real_tables),
    "headline": ("Headline, 3 folds", partial(_headline_spec, "cv=3"), _on_made_tables),
    "starter": ("Starter, one split", _starter_spec, _on_made_tables),
}


def main(names: list[str]) -> None:
    figures = "s | Peak MB | Disk MB | Best G-mean"
    print(f"| Work | Input | kimbal, {figures} | At 10× rows | Release, {figures} | Ratio |")
    print("|---|---|" + "--:|" * 10)
    means = []
    with tempfile.TemporaryDirectory() as folder:
        for work, write_spec, run_part in map(PARTS.__getitem__, names):
            small = _made_table(Path(folder), 6_000, 0.05)
            for python in filter(None, (sys.executable, RELEASE)):  # Compiles the kernels.
                _measure(python, write_spec, small)
            ratios = run_part(work, write_spec, Path(folder))
            if RELEASE:
                means.append(f"- {work}: {statistics.geometric_mean(ratios):.1f}× (geometric mean)")
    print("", *means, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:] or list(PARTS))
