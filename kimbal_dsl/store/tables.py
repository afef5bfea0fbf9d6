"""The CSV and Parquet files of a run folder."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kimbal_dsl.core import serialization
from kimbal_dsl.core.files import atomic_write
from kimbal_dsl.core.text import escape_formula, quote_csv_cell
from kimbal_dsl.rules.held_out import CrossValidatedRules
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.folds import FoldOutcome
from kimbal_dsl.store.layout import PREDICTIONS_FILE
from kimbal_dsl.store.ranking import metric_names
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.table import ORIGIN_NAMES, Table

MAX_RULES_IN_CSV = 10_000
# Predictions held in memory before they are written as one Parquet row group.
_BATCH_ROWS = 100_000
# Each fold counts as this many more rows, which bounds a batch of tiny folds too.
_FOLD_OVERHEAD_ROWS = 100
# The fields of an `Estimate`, by the suffix that their columns add to the metric's name.
_ESTIMATE_FIELDS = {"": "mean", "_std": "std", "_low": "low", "_high": "high"}


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a CSV atomically, with text escaped so that a spreadsheet runs none of it as a formula."""
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_formula, header))
        writer.writerows([escape_formula(c) if isinstance(c, str) else c for c in row] for row in rows)


def write_results(path: Path, record: RunRecord) -> None:
    """Write `results.csv`: a row for each result, with each metric's mean, deviation and interval."""
    metrics = metric_names(record.results)
    header = [
        "data",
        "pipeline",
        "status",
        *(name + suffix for name in metrics for suffix in _ESTIMATE_FIELDS),
        "model",
        "scores",
    ]
    rows = (
        [
            result.data,
            result.pipeline,
            result.status,
            *(
                getattr(result.metrics.get(name), field, None)
                for name in metrics
                for field in _ESTIMATE_FIELDS.values()
            ),
            f"models/{result.model_key}" if result.final else "",
            f"scores/{result.scores_key}" if result.folds_done else "",
        ]
        for result in record.results
    )
    write_csv(path, header, rows)


def subgroup_records(result: Result) -> Iterator[dict[str, Any]]:
    """A record for each of the result's subgroups, with each metric's mean, deviation and interval."""
    for subgroup in result.subgroups:
        names = ("column", "value", "rows", "positives")
        yield {name: getattr(subgroup, name) for name in names} | {
            metric + suffix: getattr(estimate, field)
            for metric, estimate in subgroup.metrics.items()
            for suffix, field in _ESTIMATE_FIELDS.items()
        }


def write_subgroups(path: Path, record: RunRecord) -> None:
    """Write `subgroups.csv`, or remove an earlier run's if this one has no subgroups."""
    rows = [
        {"data": result.data, "pipeline": result.pipeline} | row
        for result in record.results
        for row in subgroup_records(result)
    ]
    if rows:
        header = list(dict.fromkeys(name for row in rows for name in row))
        write_csv(path, header, ([row.get(name) for name in header] for row in rows))
    else:
        path.unlink(missing_ok=True)


def write_rules(path: Path, rules: RuleTable) -> None:
    """Write the first MAX_RULES_IN_CSV rules as CSV.

    Rules that rank together mostly have equal statistics, which are formatted once for them all.
    """
    top = rules.take(np.arange(min(len(rules), MAX_RULES_IN_CSV)))
    conditions, _, items = top.compact_conditions()
    top = replace(top, conditions=conditions, items=items)
    names, statistics = zip(*top.statistics().items(), strict=True)
    group_starts = np.flatnonzero(np.diff([top.label, *statistics], prepend=-1).any(0))
    classes = [quote_csv_cell(name) for name in top.schema.classes]
    distinct = zip(*(column[group_starts].tolist() for column in (top.label, *statistics)), strict=True)
    line_ends = [f",{classes[label]},{','.join(map(repr, numbers))}\r\n" for label, *numbers in distinct]
    cells = np.empty((len(top), 2), object)
    cells[:, 1] = np.array(line_ends, object).repeat(np.diff(group_starts, append=len(top)))
    needs_no_quoting = all(quote_csv_cell(text) == text for text in top.item_texts())
    cells[:, 0] = (
        top.conditions_texts() if needs_no_quoting else list(map(quote_csv_cell, top.conditions_texts()))
    )
    with atomic_write(path) as partial:
        lines = [",".join(["conditions", "class", *names]), "\r\n", *cells.ravel().tolist()]
        partial.write_text("".join(lines), encoding="utf-8", newline="")


def write_table(path: Path, table: Table) -> None:
    """Write a table as CSV, decoded to the user's own columns and values."""
    from kimbal_dsl.datasets.frames import decode

    frame = decode(table)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = (
            frame[name].astype("category").map(lambda value: escape_formula(str(value)), na_action="ignore")
        )
    with atomic_write(path) as partial:
        frame.rename(columns=escape_formula).to_csv(partial, index=False)


def write_origins(path: Path, table: Table, row_numbers: np.ndarray) -> None:
    """Write each resampled row's provenance as CSV. As a column of the table, it would leak the class."""
    kinds, parents = table.origin[:, 0], table.origin[:, 1:]
    numbers = row_numbers[parents].astype(object)
    numbers[parents < 0] = None
    rows = zip((ORIGIN_NAMES[kind] for kind in kinds), numbers[:, 0], numbers[:, 1], strict=True)
    write_csv(path, ["origin", "row", "partner"], rows)


def write_fold_scores(path: Path, columns: dict[str, np.ndarray]) -> None:
    """Write each fold's scores as CSV, with runs and folds counted from 1 and NaN as an empty cell."""
    numbered = columns | {"run": columns["run"] + 1, "fold": columns["fold"] + 1}
    rows = zip(*(column.tolist() for column in numbered.values()), strict=True)
    write_csv(path, list(numbered), ([None if cell != cell else cell for cell in row] for row in rows))


def write_predictions(
    folder: Path,
    outcomes: Iterable[FoldOutcome],
    table: Table,
    row_numbers: np.ndarray,
    n_data_rows: int,
    all_calibrated: bool,
) -> None:
    """Write the out-of-fold predictions, in batches so that memory stays flat, and each fold's top rules.

    Rows of `table` from `n_data_rows` on are a test file's. A fold that is not calibrated has no risks, so
    unless `all_calibrated`, `score_` columns hold what ranks each fold's rows.
    """
    writer, folds, runs = None, [], 1
    with atomic_write(folder / PREDICTIONS_FILE) as path, ExitStack() as stack:
        for batch in _batches(outcomes):
            part = _predictions_table(batch, table, row_numbers, all_calibrated)
            if writer is None:  # Probabilities seldom repeat, and looking for repeats is most of the cost.
                dictionary_columns = [field.name for field in part.schema if field.type != pa.float64()]
                writer = pq.ParquetWriter(
                    path, part.schema, use_dictionary=dictionary_columns, write_statistics=False
                )
                stack.enter_context(writer)
            writer.write_table(part)
            folds += [(outcome.fired, outcome.rows) for outcome in batch if outcome.fired]
            runs = max((outcome.run + 1 for outcome in batch if outcome.fired), default=runs)
    test = table.take(np.arange(n_data_rows, len(table))) if len(table) > n_data_rows else None
    if folds:
        serialization.save(CrossValidatedRules.of(folds, runs, test), folder / "fold-rules.kimbal")


def _batches(outcomes: Iterable[FoldOutcome]) -> Iterator[list[FoldOutcome]]:
    """Consecutive folds in groups of about _BATCH_ROWS test rows."""
    batch: list[FoldOutcome] = []
    rows = 0
    for outcome in outcomes:
        batch.append(outcome)
        rows += len(outcome.rows) + _FOLD_OVERHEAD_ROWS
        if rows >= _BATCH_ROWS:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def _run_and_fold_columns(batch: list[FoldOutcome], lengths: list[int]) -> dict[str, np.ndarray]:
    """The `run` and `fold` of each test row, counted from 1."""
    return {
        name: np.repeat([getattr(outcome, name) + 1 for outcome in batch], lengths)
        for name in ("run", "fold")
    }


def _predictions_table(
    batch: list[FoldOutcome], table: Table, row_numbers: np.ndarray, all_calibrated: bool
) -> pa.Table:
    rows, labels, proba = (
        np.concatenate([getattr(o, part) for o in batch]) for part in ("rows", "labels", "proba")
    )
    numbers = _run_and_fold_columns(batch, [len(outcome.rows) for outcome in batch]) | {
        "row": row_numbers[rows]
    }
    is_calibrated = np.repeat([o.is_calibrated for o in batch], [len(o.rows) for o in batch])
    classes, weight = _to_arrow_strings(table.schema.classes), table.population_weight
    by_class = dict(zip(table.schema.classes, proba.T, strict=True))
    return pa.table(
        {name: _to_arrow(cells) for name, cells in numbers.items()}
        | {"actual": classes.take(_to_arrow(table.y[rows])), "prediction": classes.take(_to_arrow(labels))}
        | {f"p_{name}": _to_arrow(cells, is_calibrated) for name, cells in by_class.items()}
        | ({} if weight is None else {"weight": _to_arrow(weight[rows])})
        | {"calibrated": _to_arrow(is_calibrated.astype(np.int8)).cast(pa.bool_())}
        | ({} if all_calibrated else {f"score_{name}": _to_arrow(cells) for name, cells in by_class.items()})
    )


def _to_arrow(cells: np.ndarray, is_valid: np.ndarray | None = None) -> pa.Array:
    """A numeric array as an Arrow array, from its buffer: `pa.array` would import pandas."""
    buffer = pa.py_buffer(np.ascontiguousarray(cells))
    validity = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(cells.dtype), len(cells), [validity, buffer])


def _to_arrow_strings(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
