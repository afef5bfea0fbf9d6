"""Predictions as CSV, a block of rows at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.export.columns import csv_cell, escape_texts, format_numbers, join_lines, large_strings
from kimbal_dsl.graph.aggregation.examples import NeighborExamples
from kimbal_dsl.io.raw import RawTable, find_column
from kimbal_dsl.methods.pipeline import FittedPipeline

_BLOCK_ROWS = 16_384
# Each reason is a column of the output, so more than anyone would read are refused.
_MAX_REASONS = 100
# Cells that `csv_cell` would leave as they are, such as most ids, and which so need no Python.
_PLAIN_CELL = r"^([\pL\pN][\pL\pN _.:/@+-]*)?$"


class PredictionWriter:
    """Writes the `kept` input columns, the class, probabilities and `why`; then any points and reasons."""

    def __init__(self, pipeline: FittedPipeline, kept: Sequence[str] = (), n_reasons: int = 0) -> None:
        self._pipeline, self._kept, self._n_reasons = pipeline, list(dict.fromkeys(kept)), n_reasons
        classes = pipeline.schema.classes
        self._labels = large_strings(map(csv_cell, classes))
        names = ["prediction", *(f"p_{name}" for name in classes), "why", *self._reason_names()]
        if clash := next((name for name in self._kept if name in names), None):
            raise KimbalError(
                f"`--keep` names `{clash}`, and the output has a column of that name", "rename it in the data"
            )
        self.header = ",".join(map(csv_cell, (*self._kept, *names))) + "\n"

    def _reason_names(self) -> list[str]:
        if not self._n_reasons:
            return []
        if self._n_reasons > _MAX_REASONS:
            raise KimbalError(f"`--reasons` gives up to {_MAX_REASONS} reasons", "ask for fewer")
        blank = np.full((1, len(self._pipeline.schema.columns)), np.nan)
        has_points = self._pipeline.reasons(blank, np.zeros(1, np.int32), 1).totals is not None
        return ["points"] * has_points + [f"reason_{rank + 1}" for rank in range(self._n_reasons)]

    def lines(
        self, batch: np.ndarray, raw: RawTable, examples: NeighborExamples | None = None
    ) -> Iterator[str]:
        """The text for a batch of encoded rows, which `raw` holds as they were written.

        With `examples` the batch is a whole graph, and explanations name neighbors.
        """
        kept = [_as_written(raw, find_column(name, raw.columns, raw.title)) for name in self._kept]
        for start in range(0, len(batch), _BLOCK_ROWS):
            X = batch[start : start + _BLOCK_ROWS]
            prediction = self._pipeline.predict(X)
            rows, why = np.arange(start, start + len(X)), self._pipeline.explain(X)
            if examples is not None:
                why = examples.annotate_explanations(why, rows, prediction.labels)
            # A typed-in card may have points and no risks.
            proba = prediction.proba * (1 if self._pipeline.model.has_probabilities else np.nan)
            columns = [
                *(cells.slice(start, len(X)) for cells in kept),
                self._labels.take(prediction.labels),
                *map(format_numbers, proba.T),
                escape_texts(why, csv_cell),
            ]
            if self._n_reasons:
                reasons = self._pipeline.reasons(X, prediction.labels, self._n_reasons)
                columns += [] if reasons.totals is None else [format_numbers(reasons.totals)]
                texts = reasons.texts
                if examples is not None and reasons.columns is not None:
                    texts = [
                        examples.annotate_reasons(*pair, rows)
                        for pair in zip(texts, reasons.columns, strict=True)
                    ]
                texts = [*texts, *[[""] * len(X)] * (self._n_reasons - len(texts))]
                columns += [escape_texts(ranked, csv_cell) for ranked in texts]
            yield join_lines(columns, ",")


def _as_written(raw: RawTable, name: str) -> pa.Array:
    """A column's cells as CSV, unparsed."""
    try:
        cells = raw.columns[name].cast(pa.large_string()).combine_chunks().fill_null("")
    except pa.ArrowException:
        raise KimbalError(
            f"`{name}` in {raw.title} cannot be written as text", "leave it out of `--keep`"
        ) from None
    needs_escape = pc.invert(pc.match_substring_regex(cells, _PLAIN_CELL))
    escaped = escape_texts(cells.filter(needs_escape).to_pylist(), csv_cell)
    return pc.replace_with_mask(cells, needs_escape, escaped) if len(escaped) else cells
