"""Calibration and `decide`: how true the risks are, how near the cut-offs come, and what both cost.

`python -m benchmarks.calibration [pairs] [aims] [cost]` runs the parts named, or all three.
"""

import sys
import time
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import kimbal_dsl as kim
from benchmarks.engine import STORAGE_SPECS
from benchmarks.harness import DATA
from benchmarks.interfaces import SETS
from kimbal_dsl.engine.calibrator import Calibrator
from kimbal_dsl.methods.registry import registry

PAIR_SETS = ("abalone", "haberman")
MIN_SECONDS = 4  # A short run is repeated for this long, as its time varies most.
DECIDED_MODELS = ("fit logistic", "mine boost", "resample undersample | fit bagging", "fit tree")


def _models() -> list[str]:
    """Every model of tables that learns from the rows."""
    methods = (*registry()["mine"].values(), *registry()["fit"].values())
    stages = [f"{m.verb} {m.name}" for m in methods if m.takes != ("graph",) and m.name != "saved"]
    votes = [f"mine car | vote {name}" for name in registry()["vote"] if name != "first"]
    return [stage.replace("forest", "forest(trees=25)") for stage in stages] + votes


def _risk_figures(predictions: pd.DataFrame) -> tuple[float, float]:
    """The mean risk over the rare class's share, and the Brier score's excess over a constant's in z."""
    rare = predictions["actual"].value_counts().idxmin()
    y, risk = (predictions["actual"] == rare).to_numpy(), predictions[f"p_{rare}"].to_numpy()
    excess = (risk - y) ** 2 - (y.mean() - y) ** 2
    return risk.mean() / y.mean(), excess.mean() / max(excess.std(), 1e-9) * np.sqrt(len(y))


def pairs() -> None:
    """Print, for each model, the worst of every sampler."""
    print("| Set | Model | Mean risk ÷ share, least | Most | Brier less a constant's, worst z |")
    print("|---|---|--:|--:|--:|")
    for name in PAIR_SETS:
        models = _models()
        lets = "".join(f"let m{i} = {model}\n" for i, model in enumerate(models))
        tried = ", ".join(f"m{i}" for i in range(len(models)))
        samplers = ", ".join(registry()["resample"])
        run = kim.run(f"{lets}data {name} | resample {samplers} | try {tried} | eval brier cv=5", jobs=1)
        by_pair = run.predictions.groupby("pipeline", sort=False, observed=True)
        figures = np.array([_risk_figures(rows) for _, rows in by_pair]).reshape(-1, len(models), 2)
        for model, (ratio, z) in zip(models, figures.transpose(1, 2, 0), strict=True):
            text = model.replace("|", "\\|")
            print(
                f"| {name} | `{text}` | {ratio.min():.2f} | {ratio.max():.2f} | {z.max():+.1f} |", flush=True
            )


def aims() -> None:
    """Print the held-out recall and flagged share over the real tables: mean, least and most."""
    print("| Model | `recall(80%)` | `top(5%)` |\n|---|--:|--:|")
    for model in DECIDED_MODELS:
        figures = []
        for path in sorted((DATA / "tables").glob("*.parquet")):
            spec = f'data "{path}"(target=y) | {model} | decide recall(80%), top(5%) | eval recall cv=3'
            run = kim.run(spec, jobs=1)
            _, (_, top) = run.predictions.groupby("pipeline", sort=False, observed=True)
            is_flagged = top["prediction"] == top["actual"].value_counts().idxmin()
            figures.append((run.results["recall"][0], is_flagged.mean()))
        cells = (f"{np.mean(c):.1%} ({min(c):.1%} to {max(c):.1%})" for c in zip(*figures, strict=True))
        text = model.replace("|", "\\|")
        print(f"| `{text}` | {' | '.join(cells)} |", flush=True)


def _cpu_seconds(spec: str) -> float:
    start = time.process_time()
    kim.run(spec, jobs=1)
    return time.process_time() - start


def cost() -> None:
    """Print CPU time with calibration and with none at all, start-up left out."""
    peer = f"data {', '.join(SETS)} | resample smote | fit bagging | eval gmean, auc runs=20"
    specs = STORAGE_SPECS | {
        "the peer's experiment": peer,
        "one run of a forest": "data pima | fit forest | eval auc",
        "one run of the headline": "resample ksi | mine car | eval gmean, auc",
    }
    print("| Run | Uncalibrated, s | Calibrated, s | Added |\n|---|--:|--:|--:|")
    for name, spec in specs.items():
        without, with_ = [], []
        while len(with_) < 3 or sum(with_) < MIN_SECONDS:
            with_.append(_cpu_seconds(spec))
            with patch.object(Calibrator, "calibration", None):
                without.append(_cpu_seconds(spec))
        print(
            f"| {name} | {min(without):.2f} | {min(with_):.2f} | {min(with_) / min(without) - 1:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pairs, aims, cost)}
    with threadpool_limits(1):
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
            print()
