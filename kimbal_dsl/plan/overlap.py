"""The overlap of a test file with the training rows, which would flatter a score."""

import numpy as np

from kimbal_dsl.core.text import pluralize
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.plan.grouping import NONE
from kimbal_dsl.profiling.duplicates import are_copies_of, shared_rows
from kimbal_dsl.table import Table


def rows_to_score(
    test: Table, dataset: Dataset, requested: EvaluationOptions
) -> tuple[np.ndarray, str | None]:
    """The positions of a test file's rows that are no copies of training rows, and a note on the others.

    All are scored if the rest would lack a class, as when a model is tested on its own rows.
    """
    is_shared = shared_rows(test, dataset.table)
    shared = f"{is_shared.sum():,} of the {pluralize(len(test), 'test row')} are also training rows"
    is_guarded = dataset.report.structure is not None and requested.group != NONE
    if (
        is_shared.any()
        and len(np.unique(test.y[~is_shared])) == len(np.unique(test.y))
        and (is_guarded if requested.copies is None else requested.copies)
        and (requested.copies or are_copies_of(test.X[is_shared], dataset.table.X))
    ):
        note = f"{shared}, so they are not scored. `copies=false` on `eval` scores them."
        return np.flatnonzero(~is_shared), note
    warning = f"{shared}. If they are the same cases, the score is too good: use other cases, or `cv=`."
    # In a coarse table, most rows have an equal by chance.
    is_suspect = is_shared.mean() > 0.5 and (
        np.array_equal(test.X, dataset.table.X, equal_nan=True)
        or are_copies_of(test.X[is_shared], dataset.table.X)
    )
    return np.arange(len(test)), warning if is_suspect else None
