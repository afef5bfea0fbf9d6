"""The headline line and the starter spec, as whole processes beside an earlier release of kimbal.

KIMBAL_BENCHMARK_RELEASE is the Python of an environment with that release; else only this one is timed.
`python -m benchmarks.release [tables] [headline] [starter]` runs the parts named, or the first two, which
take about four minutes. The starter spec takes six more.

On the real tables, the headline line is timed whole. The release would take a quarter of an hour, so its time
is scaled up from one run, and its G-mean is that run's. The made tables have few folds on both sides.
"""

import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sklearn.datasets import make_classification

from benchmarks.harness import DATA, Spent, whole_process

RELEASE = os.environ.get("KIMBAL_BENCHMARK_RELEASE")
HEADLINE = "resample ksi(k=auto) | mine car(minsup=10%, minconf=60%)"
RUNS = 20
TABLES = [
    *(DATA / "tables" / f"{name}.parquet" for name in ("caravan", "cells", "crash")),
    DATA.parent / "cases" / "flags.csv",
]
RARE_SHARES = (0.05, 0.002)
# From a release's Python and a table to the spec that is timed.
SpecWriter = Callable[[str, Path], str]


class Measured(NamedTuple):
    """A run's CPU time, its peak memory, its folder's size, and its best G-mean."""

    seconds: float
    megabytes: float
    disk_megabytes: float
    gmean: float

    @property
    def cells(self) -> str:
        return f"{self.seconds:.1f} | {self.megabytes:.0f} | {self.disk_megabytes:.0f} | {self.gmean:.3f}"


def _kimbal(python: str, folder: Path, *words: str | Path) -> Spent:
    own_path = {} if python == sys.executable else {"PYTHONPATH": ""}
    return whole_process(["-m", "kimbal_dsl", *words], folder, python=python, **own_path)


def _measure(python: str, write_spec: SpecWriter, table: Path) -> Measured:
    with tempfile.TemporaryDirectory() as name:
        spent = _kimbal(python, Path(name), "run", "--jobs=1", "--out=run", "-e", write_spec(python, table))
        size = sum(path.stat().st_size for path in Path(name).rglob("*") if path.is_file())
        gmeans = pd.read_csv(Path(name, "run", "results.csv")).get("gmean", [float("nan")])
        return Measured(spent.processor, spent.megabytes, size / 1e6, max(gmeans))


def _headline_spec(options: str, python: str, table: Path) -> str:
    """Without `options` for `eval`, only the final fit is made."""
    return f'data "{table}"(target=y) | {HEADLINE}' + (f" | eval gmean, auc {options}" if options else "")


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


def _print_row(work: str, name: str, ours: Measured, growth: str, theirs: Measured | None) -> float:
    """Returns the ratio of the release's CPU time to ours; NaN without a release."""
    ratio = theirs.seconds / ours.seconds if theirs else float("nan")
    release = f"{theirs.cells} | {ratio:.1f}×" if theirs else " | | | |"
    print(f"| {work} | {name} | {ours.cells} | {growth} | {release} |", flush=True)
    return ratio


def _on_real_tables(work: str, folder: Path) -> Iterator[float]:
    _compile_kernels(partial(_headline_spec, "cv=2"), folder)
    for table in TABLES:
        ours, theirs = _measure(sys.executable, partial(_headline_spec, f"cv=10 runs={RUNS}"), table), None
        if RELEASE:
            once = _measure(RELEASE, partial(_headline_spec, ""), table).seconds
            theirs = _measure(RELEASE, partial(_headline_spec, "cv=10"), table)
            theirs = theirs._replace(seconds=once + RUNS * (theirs.seconds - once))
        yield _print_row(work, table.stem, ours, "", theirs)


def _on_made_tables(
    write_spec: SpecWriter, without_folds: SpecWriter | None, work: str, folder: Path
) -> Iterator[float]:
    """Given a spec `without_folds`, a second row has only the time that the folds add."""
    _compile_kernels(write_spec, folder)
    for share in RARE_SHARES:
        table, tenth = (_made_table(folder, rows, share) for rows in (300_000, 30_000))
        ours = _measure(sys.executable, write_spec, table)
        growth = ours.seconds / _measure(sys.executable, write_spec, tenth).seconds
        theirs = _measure(RELEASE, write_spec, table) if RELEASE else None
        name = f"300,000 × 30, {share:.1%} rare"
        yield _print_row(work, name, ours, f"{growth:.1f}×", theirs)
        if without_folds and theirs and RELEASE:
            ours, theirs = (
                run._replace(seconds=run.seconds - _measure(python, without_folds, table).seconds)
                for run, python in ((ours, sys.executable), (theirs, RELEASE))
            )
            _print_row("Its folds alone", name, ours, "", theirs)


def _compile_kernels(write_spec: SpecWriter, folder: Path) -> None:
    for python in filter(None, (sys.executable, RELEASE)):
        _measure(python, write_spec, _made_table(folder, 6_000, 0.05))


PARTS: dict[str, tuple[str, Callable[[str, Path], Iterator[float]]]] = {
    "tables": ("Headline line", _on_real_tables),
    "headline": (
        "Headline line, 3 folds",
        partial(_on_made_tables, partial(_headline_spec, "cv=3"), partial(_headline_spec, "")),
    ),
    "starter": ("Starter spec, one split", partial(_on_made_tables, _starter_spec, None)),
}


def main(names: list[str]) -> None:
    figures = "s | Peak MB | Disk MB | Best G-mean"
    print(f"| Work | Input | kimbal, {figures} | At 10× rows | Release, {figures} | Ratio |")
    print("|---|---|" + "--:|" * 10)
    with tempfile.TemporaryDirectory() as folder:
        ratios = {work: list(run(work, Path(folder))) for work, run in map(PARTS.__getitem__, names)}
    print()
    for work, values in ratios.items() if RELEASE else ():
        print(f"- {work}: {statistics.geometric_mean(values):.1f}× (geometric mean)")


if __name__ == "__main__":
    main(sys.argv[1:] or ["tables", "headline"])
