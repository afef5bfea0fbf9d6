"""Whole processes, start-up included: an experiment beside its peer, every method through each interface,
and every command; then the features whose cost shows only on long or wide tables, or with many categories.
`python -m benchmarks.interfaces [experiment] [methods] [commands] [features]` runs the parts named.
"""

import json
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import kimbal_dsl as kim
from benchmarks.dashboard import time_in_terminal
from benchmarks.harness import Case, Spent, report, whole_process
from benchmarks.methods import SHAPES, made, pipeline_of, table_stages
from kimbal_dsl.io.paths import SAMPLES
from kimbal_dsl.methods.registry import registry

SETS = ("abalone", "newthyroid", "ecoli3", "haberman")
HEADLINE = "resample ksi(k=auto) | mine car(minsup=10%, minconf=60%) | eval gmean,auc cv=10 runs=20"


def kimbal(folder: Path, *words: str, **environment: str) -> Spent:
    return whole_process(["-m", "kimbal_dsl", *words], folder, **environment)


def quickest(folder: Path, *words: str, repeats: int = 2) -> Spent:
    return min((kimbal(folder, *words) for _ in range(repeats)), key=lambda spent: spent.clock)


def experiment(folder: Path) -> None:
    spec = f"data {', '.join(SETS)} | resample smote | fit bagging(trees=25) | eval gmean, auc cv=10 runs=20"
    words = ("run", "--json", "--jobs=1", "-e", spec)
    peer = whole_process(["-m", "benchmarks.peer_experiment", *(SAMPLES / f"{s}.csv" for s in SETS)], folder)
    sides = {
        "imbalanced-learn and scikit-learn": peer,
        "kimbal": quickest(folder, *words, repeats=3),
        "kimbal, first run, compiling": kimbal(folder, *words, NUMBA_CACHE_DIR=str(folder / "empty")),
    }
    print(f"`{spec}`\n\n| One core | Seconds | Peak MB | Ratio | G-mean | AUC |\n|---|--:|--:|--:|--:|--:|")
    for name, spent in sides.items():
        scores = json.loads(spent.output)
        if spent is not peer:
            scores = [
                [metric["mean"] for metric in result["metrics"].values()] for result in scores["results"]
            ]
        means = " | ".join(f"{statistics.mean(column):.3f}" for column in zip(*scores, strict=True))
        print(
            f"| {name} | {spent.clock:.2f} | {spent.megabytes:.0f} |",
            f"{peer.clock / spent.clock:.1f}× | {means} |",
        )


def _write_tables(folder: Path, shapes: tuple[tuple[int, int, bool], ...]) -> dict[str, Path]:
    files = {}
    for rows, width, mixed in shapes:
        frame, y = made(rows, width, mixed)
        path = files[f"{rows:,} × {width}{', mixed' * mixed}"] = folder / f"{rows}x{width}.csv"
        frame.assign(outcome=y).to_csv(path, index=False)
    return files


def methods(folder: Path) -> None:
    """One spec for each input holds every method that takes it."""
    pipelines = [pipeline_of(stage) for stage in table_stages()]
    named = "".join(f"let p{at} = {text}\n" for at, text in enumerate(pipelines))
    tried = ", ".join(f"p{at}" for at in range(len(pipelines)))
    specs = {
        f"{len(pipelines)} methods, {name}": f'{named}data "{path}" | try {tried} | eval holdout=50%'
        for name, path in _write_tables(folder, SHAPES).items()
    }
    learners = [name for name, method in registry()["fit"].items() if "graph" in method.takes]
    kinds = [name for name in registry()["links"] if name != "shared"]
    specs[f"{len(learners)} methods × {len(kinds)} kinds of link, cora"] = (
        f"data cora | links {', '.join(kinds)} | fit {', '.join(learners)} | eval labelled=20%"
    )
    print("| Spec, one job | Command line, s | Peak MB | Python, s | Dashboard, s |\n|---|--:|--:|--:|--:|")
    for name, spec in specs.items():
        command = quickest(folder, "run", "--plain", "--jobs=1", "-e", spec)
        script = "import sys, kimbal_dsl as kim; kim.run(sys.argv[1], jobs=1).results"
        python, dashboard = whole_process(["-c", script, spec], folder), time_in_terminal(spec, "--jobs=1")[0]
        print(
            f"| {name} | {command.clock:.1f} | {command.megabytes:.0f} |",
            f"{python.clock:.1f} | {dashboard:.1f} |",
            flush=True,
        )


def commands(folder: Path) -> None:
    files = _write_tables(
        folder, ((500, 8, False), (20_000, 20, True), (200_000, 20, True), (400, 2000, False))
    )
    timed: dict[str, list[Spent]] = {}
    for path in files.values():
        spec, run = f"{path.stem}.kim", path.stem
        (folder / spec).write_text(f'data "{path.name}" | mine boost | eval gmean, auc holdout=25%\n')
        kimbal(folder, "run", spec, "--out", run)
        for name, words in {
            "inspect": ["inspect", path.name],
            "new": ["new", path.name, "--out", "-"],
            "check": ["check", spec],
            "run": ["run", spec, "--jobs=1"],
            "run, resuming": ["run", spec, "--out", run],
            "verify": ["verify", f"{run}/pinned.kim"],
            "rules": ["rules", run],
            "predict": ["predict", run, path.name],
            "predict --reasons 3": ["predict", run, path.name, "--reasons", "3"],
            "drift": ["drift", run, path.name],
            "export --to sql": ["export", run, "--to", "sql"],
            "report": ["report", run],
        }.items():
            timed.setdefault(name, []).append(kimbal(folder, *words))
    print(f"| Command on `mine boost`: seconds, peak MB | {' | '.join(files)} |\n|---|{'--:|' * len(files)}")
    for name, row in timed.items():
        print(f"| `{name}` | {' | '.join(f'{spent.clock:.2f}, {spent.megabytes:.0f}' for spent in row)} |")
    print("\n| Command | Seconds |\n|---|--:|")
    for words in (["--help"], ["help", "ksi"], ["fmt", spec], ["fetch", spec]):
        print(f"| `{words[0]}` | {quickest(folder, *words).clock:.2f} |")
    cold = kimbal(folder, "run", "-e", HEADLINE, NUMBA_CACHE_DIR=str(folder / "none"))
    print(f"| The headline spec | {quickest(folder, 'run', '-e', HEADLINE, repeats=3).clock:.2f} |")
    print(f"| The same on a first run, compiling | {cold.clock:.2f} |")


def features(folder: Path) -> None:
    """Through Python, in CPU time."""
    frame, y = made(500_000, 20, mixed=True)
    long = frame.assign(outcome=y)
    shops = long[:20_000].assign(
        shop=np.char.mod("shop %dz", np.random.default_rng(0).integers(800, size=20_000))
    )
    wide, wide_y = made(400, 2000, mixed=False)
    wide.assign(outcome=wide_y).to_csv(folder / "wide.csv", index=False)
    kim.run("fit logistic", data=shops.drop(columns="shop"), target="outcome", out=folder / "narrow", jobs=1)
    kim.run("fit logistic", data=folder / "wide.csv", target="outcome", out=folder / "wide", jobs=1)
    narrow_model, wide_model = kim.load(folder / "narrow"), kim.load(folder / "wide")

    def validate(rows: int) -> None:
        spec = f'fit saved("{folder / "narrow"}") | eval auc, slope, intercept by=x0'
        kim.run(spec, data=long[:rows], target="outcome", jobs=1)

    def cpar(rows: int) -> None:
        kim.estimator("mine cpar").fit(shops[:rows].drop(columns="outcome"), y[:rows])

    def explain(rows: int) -> None:
        narrow_model.explain(frame[:rows])

    cases = [
        Case(name, f"{rows:,} × {columns}", partial(work, rows), tenth=partial(work, rows // 10))
        for name, work, rows, columns in (
            ("`fit saved` with `slope`, `intercept` and `by=`", validate, 500_000, "20"),
            ("`explain`, logistic", explain, 500_000, "20"),
            ("`mine cpar`", cpar, 20_000, "21, one of 800 categories"),
        )
    ]
    report(
        [*cases, Case("`predict_proba`, loaded", "1 × 2,000", partial(wide_model.predict_proba, wide[:1]))]
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (experiment, methods, commands, features)}
    for chosen in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[chosen](Path(scratch))
        print(flush=True)
