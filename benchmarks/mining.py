"""Rule mining through the estimator, ranking included, beside the quicker of pyfim's eclat and fpgrowth.

kimbal starts from a data frame. pyfim starts from ready transactions and does not rank its rules.
CBA is timed beside pyARC, fit and predict, and a sweep beside its own lowest value, where the goal is a
ratio of 0.83 or more.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import fim
import numpy as np
import pandas as pd
from pyarc import CBA, TransactionDB

import kimbal_dsl as kim
from benchmarks.harness import DATA, Case, best_time, report, whole_process

# The file, mincount and maxlen. Each setting gives 100,000 rules or more.
SETTINGS = [
    ("mushroom.csv", 813, None),
    ("mushroom.csv", 82, 5),
    ("kr-vs-kp.csv", 640, 6),
    ("connect-4.csv.gz", 20_000, 5),
    ("connect-4.csv.gz", 3_378, 4),
    ("adult.csv.gz", 200, None),
    ("adult.csv.gz", 49, None),
    ("adult.csv.gz", 3, 3),
    ("nursery.csv.gz", 1, None),
    ("letter.csv.gz", 38, None),
    ("letter.csv.gz", 20, None),
    ("mammography.csv.gz", 1, None),
    ("shuttle.csv.gz", 32, None),
    ("shuttle.csv.gz", 9, 3),
    ("shuttle.csv.gz", 25, None),
    ("shuttle.csv.gz", 3, None),
]
# No setting at 60% gives that many on nursery.
MINCONF = {"nursery.csv.gz": 51}
# The file, minsup and maxlen.
CBA_SETTINGS = [
    ("papers/breast.csv", 0.01, 5),
    ("papers/german.csv", 0.05, 4),
    ("mining/mushroom.csv", 0.1, 3),
]


def make_baskets(rows: int = 20_000, goods: int = 400, size: int = 12) -> pd.DataFrame:
    """Each row holds about `size` of the goods, a few of which are common. The other cells are empty."""
    rng = np.random.default_rng(0)
    y, shares = rng.random(rows) < 0.3, np.arange(1, goods + 1) ** -0.6
    shares *= size / shares.sum()
    present = rng.random((rows, goods)) < np.where(
        y[:, None], 0.7 * shares + 0.3 * rng.permutation(shares), shares
    )
    return pd.DataFrame(np.where(present, 1.0, np.nan)).add_prefix("good").assign(y=y.astype(int))


def kimbal_rule_count(frame: pd.DataFrame, count: int, maxlen: int | None, minconf: int) -> int:
    maxlen = maxlen or frame.shape[1]
    spec = f"discretize none | mine car(mincount={count}, minconf={minconf}%, maxlen={maxlen})"
    return len(kim.estimator(spec).fit(frame.iloc[:, :-1], frame.iloc[:, -1]).rules_)


def fastest_pyfim(
    frame: pd.DataFrame, count: int, maxlen: int | None, minconf: int
) -> tuple[str, Callable[[], int]]:
    """The name of the faster of pyfim's eclat and fpgrowth here, and a call that counts its rules."""
    rows = [[f"{i}={cell}" for i, cell in enumerate(row) if cell == cell] for row in frame.itertuples(False)]
    sides = {None: "a"} | dict.fromkeys((row[-1] for row in rows), "c")
    longest = (maxlen or frame.shape[1]) + 1

    def mine(name: str) -> int:
        options = {"supp": -count, "conf": minconf, "zmin": 2, "zmax": longest, "appear": sides}
        return len(getattr(fim, name)(rows, target="r", mode="o", report="ab", **options))

    name = min(("eclat", "fpgrowth"), key=lambda name: best_time(partial(mine, name), budget=0.3)[0])
    return f"pyfim {name}", partial(mine, name)


def check_same_count(ours: int, theirs: int) -> str:
    if ours != theirs:
        raise AssertionError(f"kimbal found {ours:,} rules and pyfim {theirs:,}")
    return f"{ours:,} rules from both"


def kimbal_cba(frame: pd.DataFrame, minsup: float, maxlen: int) -> float:
    """Fit CBA and return its training accuracy."""
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    model = kim.estimator(f"discretize none | mine car(minsup={minsup}, maxlen={maxlen}) | prune coverage")
    return (model.fit(X, y).predict(X) == y).mean()


def pyarc_cba(frame: pd.DataFrame, minsup: float, maxlen: int) -> float:
    rows = TransactionDB.from_DataFrame(frame, unique_transactions=True)
    return CBA(minsup, 0.6, maxlen + 1).fit(rows).rule_model_accuracy(rows)


def check_accuracy(ours: float, theirs: float) -> str:
    """Ties in rank break differently, so the lists need not be the same."""
    if ours < theirs - 0.01:
        raise AssertionError(f"kimbal got {ours:.1%} of the training rows right and pyARC {theirs:.1%}")
    return f"{ours:.1%} and {theirs:.1%} of the training rows right"


def run_command(spec: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        whole_process(["-m", "kimbal_dsl", "run", "--jobs=1", "-e", spec], Path(folder))


def cba_cases() -> Iterator[Case]:
    for file, minsup, maxlen in CBA_SETTINGS:
        job = (pd.read_csv(DATA / file).drop(columns="id", errors="ignore").dropna(), minsup, maxlen)
        name = f"{Path(file).stem}, minsup {minsup:.0%}, maxlen {maxlen}"
        yield Case("CBA", name, partial(kimbal_cba, *job), "pyARC", partial(pyarc_cba, *job), check_accuracy)


def sweep_cases() -> Iterator[Case]:
    for data in ("breast", "german"):
        spec = f"data {data} | discretize none | mine car(minsup={{}}, maxlen=20) | eval gmean cv=10 runs=5"
        for how, run in (("`kim.run`", partial(kim.run, jobs=1)), ("the command", run_command)):
            sweep, lowest = (partial(run, spec.format(minsup)) for minsup in ("[10%, 5%, 3%, 1%]", "1%"))
            yield Case(
                f"Sweep of minsup, by {how}", f"{data}, 10% to 1%", sweep, "kimbal at 1% alone", lowest
            )


def cases() -> Iterator[Case]:
    yield from mining_cases()
    yield from cba_cases()
    yield from sweep_cases()


def mining_cases() -> Iterator[Case]:
    for file, count, maxlen in SETTINGS:
        job = (pd.read_csv(DATA / "mining" / file), count, maxlen, MINCONF.get(file, 60))
        name = f"{file.partition('.')[0]}, mincount {count:,}" + (f", maxlen {maxlen}" if maxlen else "")
        yield Case(
            "Rule mining", name, partial(kimbal_rule_count, *job), *fastest_pyfim(*job), check_same_count
        )
    job = (make_baskets(), 5, None, 60)
    yield Case(
        "Mining baskets",
        "20,000 × 400, 97% empty",
        partial(kimbal_rule_count, *job),
        *fastest_pyfim(*job),
        check_same_count,
    )


if __name__ == "__main__":
    report(cases())
