"""How often `predict` refuses and `drift` alarms, on honest and on broken halves of the real tables.

Run `python -m benchmarks.monitoring`.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

import kimbal_dsl as kim
from benchmarks.harness import DATA
from kimbal_dsl.datasets.frames import encode_like
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.monitoring.drift import DriftMonitor
from kimbal_dsl.monitoring.feed import check_rows

PIPELINES = ("fit logistic", "fit forest(trees=30)", "fit tree", "mine boost")
MAX_ROWS = 8_000
SAMPLE_SIZES = (20, 50, 200, 1_000)
SAMPLES = 10


def files(pipeline: FittedPipeline, X: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each kind of new file that can be made from the unseen rows X."""
    rng = np.random.default_rng(0)
    yield "honest: all unseen rows", X
    for size in SAMPLE_SIZES:
        for _ in range(SAMPLES if size < len(X) else 0):
            yield f"honest: {size:,} rows", X[rng.choice(len(X), size, replace=False)]
    for j in pipeline.input_columns():
        if pipeline.schema.categorical[j]:
            for code in np.unique(X[:, j])[:5]:
                if len(segment := X[X[:, j] == code]) >= SAMPLE_SIZES[0]:
                    yield "segment: one category", segment
            changes = {"recoded": -1.0}
        else:
            present = X[~np.isnan(X[:, j])]
            order = np.argsort(present[:, j])
            yield "segment: lowest 100", present[order[:100]]
            yield "segment: highest 100", present[order[-100:]]
            is_sparse = np.mean(X[:, j] == 0) > 0.5
            kind = "mostly 0, " if is_sparse else ""
            changes = {f"{kind}divided by 100": X[:, j] / 100, f"{kind}multiplied by 100": X[:, j] * 100}
        for name, cells in (changes | {"emptied": np.nan}).items():
            broken = X.copy()
            broken[:, j] = cells
            yield f"broken: {name}", broken[:500]


def outcomes(pipeline: FittedPipeline, X: np.ndarray) -> tuple[bool, bool]:
    """Whether `predict` refuses the rows, and whether `drift` calls for action."""
    monitor = DriftMonitor(pipeline)
    monitor.add(X, RawTable("rows", {}, len(X)))
    return bool(check_rows(pipeline, X)[0]), monitor.result().needs_action


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found = defaultdict(list)
    for path in sorted((DATA / "tables").glob("*.parquet")):
        frame = pd.read_parquet(path).sample(frac=1, random_state=0)[:MAX_ROWS]
        old, new = frame[: len(frame) // 2], frame[len(frame) // 2 :]
        for text in PIPELINES:
            run = kim.run(text, old.reset_index(drop=True), "y", jobs=1)
            model = kim.load(run.folder).pipeline_
            for kind, rows in files(model, encode_like(new, model.schema)):
                if text == PIPELINES[0] or kind.startswith("honest"):
                    found[kind].append(outcomes(model, rows))
    print("| File | Files | Refused | Drift alarm |\n|---|--:|--:|--:|")
    for kind, rows in sorted(found.items()):
        refused, alarmed = np.mean(rows, 0)
        print(f"| {kind} | {len(rows):,} | {refused:.1%} | {alarmed:.1%} |")
