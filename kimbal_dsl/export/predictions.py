"""Predictions as CSV, a block of rows at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

from kimbal_dsl.export.columns import csv_cell, escape_texts, format_numbers, join_lines, text_array
from kimbal_dsl.methods.pipeline import FittedPipeline

_BLOCK_ROWS = 16_384


def prediction_csv(pipeline: FittedPipeline, batches: Iterable[np.ndarray]) -> Iterator[str]:
    """The header waits for the first rows, so that a file that cannot be read prints nothing."""
    classes = pipeline.schema.classes
    labels = text_array(map(csv_cell, classes))
    header = ",".join(map(csv_cell, ("prediction", *(f"p_{name}" for name in classes), "why"))) + "\n"
    for batch in batches:
        for start in range(0, len(batch), _BLOCK_ROWS):
            X = batch[start : start + _BLOCK_ROWS]
            prediction, why = pipeline.predict(X), escape_texts(pipeline.explain(X), csv_cell)
            yield header + join_lines(
                [labels.take(prediction.labels), *map(format_numbers, prediction.proba.T), why], ","
            )
            header = ""
    yield header
