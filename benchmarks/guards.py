"""Whether the guards keep scores honest, how often they fire without cause, and what they cost.

Run `python -m benchmarks.guards`, or name parts: `leaks`, `controls`, `sets`, `speed`.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import kimbal_dsl as kim
from benchmarks.harness import DATA, best_time
from kimbal_dsl.datasets.encode import encode
from kimbal_dsl.datasets.frames.reading import read_frame
from kimbal_dsl.datasets.loading import load
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import SAMPLES
from kimbal_dsl.profiling.report import Structure

LEAKY_TABLES, CONTROL_TABLES = 20, 200
NAMES = ("pid", "patient_nbr", "cust_no", "ref", "Hồ sơ", "k", "unit", "region", "v7", "amount")
Rng = np.random.Generator


def _size(rng: Rng) -> tuple[int, int, float]:
    """Rows, columns and the rare class's share."""
    return (
        int(np.exp(rng.uniform(np.log(400), np.log(4000)))),
        int(rng.integers(3, 13)),
        rng.uniform(0.1, 0.4),
    )


def _frame(rng: Rng, X: np.ndarray, y: np.ndarray, *extra: object) -> pd.DataFrame:
    """The cells, with each of `extra` under a random name and in a random place, in any order of rows."""
    frame = pd.DataFrame(X.round(rng.integers(1, 5))).add_prefix("x")
    for name, cells in zip(rng.permutation(NAMES), extra, strict=False):
        frame.insert(int(rng.integers(frame.shape[1] + 1)), str(name), cells)
    frame["y"] = np.where(y, "yes", "no")
    return frame.sample(frac=1, random_state=rng, ignore_index=True) if rng.random() < 0.5 else frame


def _top(scores: np.ndarray, share: float) -> np.ndarray:
    return scores > np.quantile(scores, 1 - share)


def _ids(rng: Rng, members: np.ndarray) -> np.ndarray:
    """A subject's id as a serial number, a scattered number or text."""
    count = members.max() + 1
    scattered = rng.choice(10**7, count, replace=False)
    forms = (
        np.arange(count) + 1001,
        scattered,
        np.char.mod("%xh", scattered),
        np.char.mod("C-%d", scattered),
    )
    return forms[rng.integers(len(forms))][members]


def _dates(rng: Rng, steps: np.ndarray) -> pd.Index:
    """Steps of time as dates, some hours or days apart."""
    return pd.Timestamp("2015-01-01") + pd.to_timedelta(steps * rng.choice([1, 6, 24]), unit="h")


def _wander(rng: Rng, n: int, width: int) -> np.ndarray:
    """Independent autoregressive series of unit variance."""
    memory, series = 1 - 1 / rng.uniform(5, 60), rng.normal(size=(n, width))
    for row in range(1, n):
        series[row] = memory * series[row - 1] + np.sqrt(1 - memory**2) * series[row]
    return series


def subjects(rng: Rng) -> pd.DataFrame:
    n, width, share = _size(rng)
    count = max(30, int(n / rng.uniform(2, 20)))
    members = rng.integers(count, size=n)
    X = rng.normal(size=(count, width))[members] + rng.uniform(0.05, 1.2) * rng.normal(size=(n, width))
    risk = rng.normal(size=count)[members] + rng.choice([0, 0, 0.5, 1]) * rng.normal(size=n)
    return _frame(rng, X, _top(risk, share), _ids(rng, members))


def time(rng: Rng) -> pd.DataFrame:
    n, width, share = _size(rng)
    steps = np.arange(n) // rng.choice([1, 1, 3])
    series = _wander(rng, n, width + 1)[steps] + rng.uniform(0, 0.7) * rng.normal(size=(n, width + 1))
    return _frame(rng, series[:, 1:], _top(series[:, 0], share), _dates(rng, steps))


def copies(rng: Rng) -> pd.DataFrame:
    n, width, share = _size(rng)
    X, y = rng.normal(size=(n, width + 1)), rng.random(n) < share / 2
    copied = np.flatnonzero(y) if rng.random() < 0.7 else np.arange(n)
    rows = np.r_[np.arange(n), rng.choice(copied, int(len(copied) * rng.uniform(0.3, 4)))]
    return _frame(rng, X[rows], y[rows])


def filled_afterwards(rng: Rng) -> pd.DataFrame:
    n, width, share = _size(rng)
    y = rng.random(n) < share
    is_filled, amounts = y & (rng.random(n) < rng.uniform(0.25, 1)), rng.integers(1, 900, n)
    reasons = np.where(is_filled, rng.choice(["court", "agency", "sold"], n), "not sent")
    forms = (np.where(is_filled, amounts, 0), np.where(is_filled, amounts, np.nan), reasons)
    return _frame(rng, rng.normal(size=(n, width)), y, forms[rng.integers(len(forms))])


def all_at_once(rng: Rng) -> pd.DataFrame:
    """Subjects who come and go, or a panel, under a common drift, with the rare rows copied."""
    n, width, share = _size(rng)
    count, steps = n // 8, np.arange(n) // 4
    members = (
        rng.integers(count, size=n) if rng.random() < 0.5 else np.arange(n) // 8 + rng.integers(5, size=n)
    )
    series = 1.5 * rng.normal(size=(count + 6, width + 1))[members] + _wander(rng, n, width + 1)[steps]
    y = _top(series[:, 0], share)
    rows = np.r_[np.arange(n), np.flatnonzero(y)]
    return _frame(rng, series[rows, 1:], y[rows], _ids(rng, members)[rows], _dates(rng, steps)[rows])


def _outcome(rng: Rng, X: np.ndarray, share: float, effect: np.ndarray | float = 0) -> np.ndarray:
    """A class with real signal."""
    weights = rng.normal(size=X.shape[1]) * rng.uniform(0.5, 2.5) / np.sqrt(X.shape[1])
    return _top(X @ weights + effect + rng.logistic(size=len(X)), share)


def _correlated(rng: Rng, n: int, width: int) -> np.ndarray:
    return rng.normal(size=(n, width)) + rng.uniform(0, 1.5) * rng.normal(size=(n, 1))


def categories(rng: Rng) -> pd.DataFrame:
    """A region or product, as text or as a code, that moves the risk and a feature or two."""
    n, width, share = _size(rng)
    count = int(rng.integers(4, min(200, n // 12)))
    members, X = rng.choice(count, n, p=rng.dirichlet(np.full(count, 3))), _correlated(rng, n, width)
    X[:, : 1 + width // 6] += rng.uniform(0, 2) * rng.normal(size=(count, 1 + width // 6))[members]
    y = _outcome(rng, X, share, rng.uniform(0.3, 1.5) * rng.normal(size=count)[members])
    return _frame(rng, X, y, members if rng.random() < 0.3 else np.char.mod("kind %xz", members))


def grades(rng: Rng) -> pd.DataFrame:
    """A lender's grade or a product that all but fixes the class. A grade sets a rate too."""
    n, width, share = _size(rng)
    count = int(rng.integers(20, min(80, n // 12)))
    members, X = rng.choice(count, n, p=rng.dirichlet(np.full(count, 3))), _correlated(rng, n, width)
    if rng.random() < 0.7:
        X[:, 0], effect = members / 2 + rng.normal(size=n) / 5, members / count * 3.5
    else:
        effect = rng.normal(size=count)[members]
    y = _top(effect + rng.uniform(0.02, 0.4) * rng.normal(size=n), share)
    return _frame(rng, X, y, [f"{chr(65 + member // 5)}{member % 5 + 1}" for member in members])


def steady_dates(rng: Rng) -> pd.DataFrame:
    """Dates that mean nothing, or dates of birth."""
    n, width, share = _size(rng)
    X = _correlated(rng, n, width)
    births = pd.Timestamp("1975-01-01") - pd.to_timedelta((X[:, 0] * 3000).round(), unit="D")
    dates = births if rng.random() < 0.25 else _dates(rng, rng.integers(n // rng.integers(1, 10), size=n))
    return _frame(rng, X, _outcome(rng, X, share), dates)


def coarse(rng: Rng) -> pd.DataFrame:
    """Flags and grades, so that many rows are equal by chance."""
    n, width, share = _size(rng)
    X = _correlated(rng, n, width * int(rng.integers(1, 3)))
    cells = (rng.uniform(0, 2) < X) * 1.0 if rng.random() < 0.5 else (X * rng.uniform(0.3, 2)).round()
    return _frame(rng, cells, _outcome(rng, X, share))


def counts(rng: Rng) -> pd.DataFrame:
    """Ages, counts and amounts that are mostly 0, with strong effects."""
    n, width, share = _size(rng)
    X = _correlated(rng, n, width)
    amounts = np.maximum(X[:, 1] - 1, 0) * 100
    y = _outcome(rng, X, share, rng.uniform(0, 4) * X[:, 0] + amounts / 100)
    return _frame(rng, X[:, 2:], y, (45 + 12 * X[:, 0]).round(), amounts.round(), np.exp(X[:, 2] + 3).round())


LEAKY = (subjects, time, copies, filled_afterwards, all_at_once)
CONTROLS = (categories, grades, steady_dates, coarse, counts)


def fires(frame: pd.DataFrame) -> bool:
    return encode(read_frame(frame), DataOptions()).report.structure != Structure()


def auc(
    source: str, frame: pd.DataFrame | None = None, model: str = "fit forest(trees=15)", runs: int = 1
) -> float:
    return float(
        kim.run(f"data {source} | {model} | eval auc cv=5 runs={runs}", frame, jobs=1).results["auc"][0]
    )


def _draw(kind: Callable[[Rng], pd.DataFrame], count: int) -> list[pd.DataFrame]:
    return [kind(np.random.default_rng(seed)) for seed in range(count)]


def leaks() -> None:
    print("| No real signal | Guards fire | Mean AUC | With `guards=false` |\n|---|--:|--:|--:|")
    for kind in LEAKY:
        frames = _draw(kind, LEAKY_TABLES)
        guarded, plain = (np.mean([auc(source, f) for f in frames]) for source in ("x", "x(guards=false)"))
        share = np.mean([fires(frame) for frame in _draw(kind, CONTROL_TABLES)])
        print(f"| {kind.__name__} | {share:.1%} | {guarded:.3f} | {plain:.3f} |", flush=True)


def controls() -> None:
    print("| Real signal | Guards fire |\n|---|--:|")
    for kind in CONTROLS:
        print(
            f"| {kind.__name__} | {np.mean([fires(f) for f in _draw(kind, CONTROL_TABLES)]):.1%} |",
            flush=True,
        )


def sets() -> None:
    """The reference sets in which a guard fires."""
    print("| Set | Found | Repeated rows | AUC | With `guards=false` |\n|---|---|--:|--:|--:|")
    for path in sorted([*DATA.glob("tables/*.parquet"), *DATA.glob("keel/*.dat"), *SAMPLES.glob("*.csv")]):
        target = "y" if path.suffix == ".parquet" else None
        dataset = load(str(path), DataOptions(target=target), Path(), quoted=True)
        if (found := dataset.report.structure) != Structure():
            source = f'"{path}"(target="{dataset.report.target}", guards=%s)'
            guarded, plain = (auc(source % flag, model="fit forest", runs=5) for flag in ("true", "false"))
            print(
                f"| {path.stem} | {found} | {dataset.repeated_rows} | {guarded:.3f} | {plain:.3f} |",
                flush=True,
            )


def speed() -> None:
    rng, n = np.random.default_rng(0), 1_000_000
    frame = pd.DataFrame(rng.normal(size=(n, 12)).round(3)).add_prefix("x")
    frame = frame.assign(
        customer=rng.integers(n // 5, size=n),
        day=(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=n), unit="D")).date,
        age=rng.integers(18, 90, n),
        amount=rng.lognormal(6, 1, n).round(),
        **{f"c{levels}": np.char.mod("kind %dz", rng.integers(levels, size=n)) for levels in (3, 12, 60)},
        y=np.where(rng.random(n) < 0.03, "yes", "no"),
    )
    print("| A million rows | Reading, s | With guards, s | Added |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder) / "rows.csv", index=False)
        frame.to_parquet(Path(folder) / "rows.parquet")
        for name in ("rows.csv", "rows.parquet"):
            read = [
                partial(load, name, DataOptions(guards=flag), Path(folder), quoted=True)
                for flag in (False, True)
            ]
            plain, guarded = np.min(
                [[best_time(work, budget=0)[0] for work in read] for _ in range(15)], axis=0
            )
            print(f"| {name} | {plain:.3f} | {guarded:.3f} | {guarded / plain - 1:.1%} |", flush=True)


if __name__ == "__main__":
    for part in (leaks, controls, sets, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
