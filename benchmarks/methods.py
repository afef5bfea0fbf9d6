"""Every method of tables through `kim.estimator`, fitting and predicting, on made tables of three shapes.

No default or kernel was tuned on these tables. Words on the command line keep the cases that hold them all.
Our side also calibrates, with up to three refits, and summarizes its training rows; the peers do neither.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectPercentile, mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import kimbal_dsl as kim
from benchmarks.harness import Case, report
from kimbal_dsl.methods.registry import registry

SHAPES = ((500, 8, False), (10_000, 20, True), (400, 300, False))
SMALL_DRAWS = 20
# The smallest pipeline that puts each verb's method to work.
PIPELINE_TEMPLATES = {
    "reduce": "{} | fit tree",
    "resample": "{} | fit tree",
    "discretize": "{} | fit tree",
    "prune": "mine car(maxlen=2) | {}",
    "vote": "mine car(maxlen=2) | {}",
    "decide": "fit logistic | {}",
}
Tree = partial(DecisionTreeClassifier, min_samples_leaf=2, random_state=0)
# Samplers, the miner and `mine boost` meet their peers in suites of their own.
PEERS: dict[str, Callable[[], list[Any]]] = {
    "fit tree": lambda: [Tree()],
    "fit bagging": lambda: [BaggingClassifier(n_estimators=25, random_state=0)],
    "fit forest": lambda: [RandomForestClassifier(random_state=0)],
    "fit logistic": lambda: [LogisticRegression()],
    "fit svm": lambda: [SVC(probability=True, random_state=0)],
    "fit knn": lambda: [KNeighborsClassifier()],
    "fit nb": lambda: [GaussianNB()],
    "reduce pca": lambda: [PCA(0.95), Tree()],
    "reduce select": lambda: [SelectPercentile(mutual_info_classif, percentile=50), Tree()],
    "discretize quantile": lambda: [KBinsDiscretizer(5, encode="ordinal"), Tree()],
    "discretize width": lambda: [KBinsDiscretizer(5, encode="ordinal", strategy="uniform"), Tree()],
}


@cache
def made(rows: int, width: int, mixed: bool, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """A tenth of the rows are rare, and six columns tell. Mixed tables have categories and empty cells."""
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < 0.1).astype(int)
    values = rng.normal(size=(rows, width))
    values[:, :6] += 1.2 * y[:, None]
    frame = pd.DataFrame(np.exp(values / 3).round(3)).add_prefix("x")
    if mixed:
        for name in frame.columns[::4]:
            frame[name] = pd.cut(frame[name], [0, 0.7, 0.9, 1.1, 1.4, 99], labels=list("abcde"))
        frame = frame.mask(rng.random(frame.shape) < 0.02)
    return frame, y


def table_stages() -> list[str]:
    """Every method that learns from tables, as `verb name`."""
    methods = (method for by_name in registry().values() for method in by_name.values())
    stages = [f"{method.verb} {method.name}" for method in methods if method.takes != ("graph",)]
    return [stage for stage in stages if stage != "fit saved"]


def pipeline_of(stage: str) -> str:
    """The smallest spec that runs a stage."""
    if stage == "mine car":
        return "mine car(maxlen=2)"
    return PIPELINE_TEMPLATES.get(stage.split()[0], "{}").format(stage)


def fit_and_predict(make: Callable[[], Any], shape: tuple[int, int, bool], draw: int = 0) -> np.ndarray:
    return make().fit(*made(*shape, 2 * draw)).predict(made(*shape, 2 * draw + 1)[0])


def peer_pipeline(stage: str, mixed: bool) -> Any:
    """scikit-learn's equivalent of a stage, after the scaling and encoding that it needs."""
    scalers = [StandardScaler()] if stage.split()[1] in ("logistic", "svm", "knn", "pca") else []
    if not mixed:
        return make_pipeline(*scalers, *PEERS[stage]())
    encoding = make_column_transformer(
        (OneHotEncoder(sparse_output=False), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), *scalers),
    )
    return make_pipeline(encoding, *PEERS[stage]())


def compare_scores(
    shape: tuple[int, int, bool], predictors: list[Callable[..., np.ndarray]], *first_predictions: np.ndarray
) -> str:
    """The balanced accuracy of ours and of any peer, as text.

    On one small table the gap between the two varies by 0.05, so there it is a mean over many.
    """
    draws = range(SMALL_DRAWS if len(predictors) == 2 and shape[0] < 1000 else 1)
    means = [
        np.mean(
            [balanced_accuracy_score(made(*shape, 2 * n + 1)[1], predict(n) if n else first) for n in draws]
        )
        for predict, first in zip(predictors, first_predictions, strict=False)
    ]
    behind = " (behind)" if means[0] < means[-1] - 0.03 else ""
    return f"balanced accuracy {' against '.join(f'{score:.2f}' for score in means)}{behind}"


def cases() -> Iterator[Case]:
    for stage in table_stages():
        make = partial(kim.estimator, pipeline_of(stage), random_state=0)
        for shape in SHAPES:
            rows, width, mixed = shape
            ours = partial(fit_and_predict, make, shape)
            peer = partial(fit_and_predict, partial(peer_pipeline, stage, mixed), shape)
            has_peer = stage in PEERS
            yield Case(
                f"`{stage}`",
                f"{rows:,} × {width}, mixed" if mixed else f"{rows:,} × {width}",
                ours,
                "scikit-learn" if has_peer else "",
                peer if has_peer else None,
                partial(compare_scores, shape, [ours, peer] if has_peer else [ours]),
                partial(fit_and_predict, make, (rows // 10, width, mixed)) if rows >= 10_000 else None,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report(case for case in cases() if all(word in f"{case.group} {case.name}" for word in sys.argv[1:]))
