"""What a run's folds found, for a model to show beside its own figures."""

from collections import Counter

import numpy as np
import pyarrow as pa

from kimbal_dsl.methods.display import FoldEvidence
from kimbal_dsl.parsing.arrow import to_numpy
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.table import Schema


def fold_evidence(
    folder: RunFolder, result: Result, schema: Schema, found: np.ndarray
) -> FoldEvidence | None:
    """None until the evaluation has ended. `found` is the share of folds that found each rule."""
    if (tested := folder.fold_rules(result)) is None:
        return None
    columns = Counter(
        schema.columns[column].name
        for fold in range(len(tested))
        for column in np.unique(tested.fold(fold)[0].conditions.column).tolist()
    )
    risk = is_positive = weight = np.empty(0)
    runs = 1
    if len(schema.classes) == 2:
        rows, positive = folder.prediction_table(result), schema.classes[schema.positive]
        if "calibrated" in rows.schema.names:
            rows = rows.filter(rows["calibrated"])
        runs = len(rows["run"].unique())
        risk = to_numpy(rows[f"p_{positive}"], np.float64, np.nan)
        is_positive = _equals(rows["actual"], positive)
        weight = (
            to_numpy(rows["weight"], np.float64, 0) if "weight" in rows.schema.names else np.ones(len(risk))
        )
    n_fits = 1 if result.is_saved_model else len(tested)
    return FoldEvidence(n_fits, runs, columns, found, risk, is_positive, weight)


def _equals(cells: pa.ChunkedArray, text: str) -> np.ndarray:
    """By way of the distinct values, as a scalar of Arrow's would import pandas."""
    encoded = cells.combine_chunks().dictionary_encode()
    is_text = np.array([value == text for value in encoded.dictionary.to_pylist()], np.bool_)
    return is_text[to_numpy(encoded.indices, np.int32, 0)]
