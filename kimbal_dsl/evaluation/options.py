"""The options of `eval`, which say how rows are split into folds."""

from dataclasses import dataclass
from typing import Annotated

from kimbal_dsl.core.params import Count, Flag, Name, Names, Share


@dataclass(frozen=True)
class EvaluationOptions:
    """The options of `eval`."""

    cv: Annotated[int, Count("Folds in each run", least=2, most=100_000)] = 10
    runs: Annotated[int, Count("Repeats, each with a fresh shuffle", most=100_000)] = 1
    seed: Annotated[int, Count("Fixes every random choice", least=0, most=2**63 - 1)] = 0
    holdout: Annotated[float | None, Share("Test on this share of the rows", whole=False, excludes="cv")] = (
        None
    )
    test: Annotated[str | None, Name("Train on all rows and test on this file", "path", excludes="cv")] = None
    group: Annotated[
        str | None,
        Name(
            "Rows that share this column's value stay in one fold; `none` splits row by row",
            "column",
            words=("none",),
        ),
    ] = None
    time: Annotated[
        str | None,
        Name(
            "Always test on rows that are later in this column; `none` ignores time",
            "column",
            words=("none",),
        ),
    ] = None
    labelled: Annotated[
        float | None, Share("Know the labels of this share, and test on the rest", whole=False, excludes="cv")
    ] = None
    by: Annotated[tuple[str, ...], Names("Also score the rows of each value of these columns", "column")] = ()
    inner: Annotated[int, Count("Folds of the cross-validation inside `tune`", least=2, most=100)] = 5
    sha256: Annotated[tuple[str, ...], Names("The hash that the `test` file must have", "hash")] = ()
    copies: Annotated[
        bool | None, Flag("Whether equal rows stay in one fold; else only if they are copies")
    ] = None
