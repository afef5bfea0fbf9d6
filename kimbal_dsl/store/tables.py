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
from kimbal_dsl.core.files import replacing
from kimbal_dsl.core.text import spreadsheet_cell, spreadsheet_text
from kimbal_dsl.rules.held_out import TestedRules
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.folds import FoldOutcome
from kimbal_dsl.store.record import RunRecord
from kimbal_dsl.table import ORIGIN_NAMES, Table

MOST_RULES_IN_CSV = 10_000
_BATCH_ROWS = 100_000


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_text, header))
        writer.writerows([spreadsheet_text(c) if isinstance(c, str) else c for c in row] for row in rows)


def write_results(path: Path, record: RunRecord) -> None:
    metrics = list(dict.fromkeys(name for result in record.results for name in result.metrics))
    parts = {"": "mean", "_std": "std", "_low": "low", "_high": "high"}
    header = [
        "data",
        "pipeline",
        "status",
        *(name + suffix for name in metrics for suffix in parts),
        "model",
        "scores",
    ]
    rows = (
        [
            result.data,
            result.pipeline,
            result.status,
            *(getattr(result.metrics.get(name), part, None) for name in metrics for part in parts.values()),
            f"models/{result.model_key}" if result.final else "",
            f"scores/{result.scores_key}" if result.folds_done else "",
        ]
        for result in record.results
    )
    write_csv(path, header, rows)


def write_rules(path: Path, rules: RuleTable) -> None:
    """Rules that rank together mostly have the same figures, which are formatted once for them all."""
    top = rules.take(np.arange(min(len(rules), MOST_RULES_IN_CSV)))
    conditions, _, items = top.used()
    top = replace(top, conditions=conditions, items=items)
    names = ["count", "support", "confidence", "lift", *(["weight"] if top.weight is not None else [])]
    figures = [getattr(top, name) for name in names]
    firsts = np.flatnonzero(np.diff([top.label, *figures], prepend=-1).any(0))
    classes = [spreadsheet_cell(name) for name in top.schema.classes]
    distinct = zip(*(column[firsts].tolist() for column in (top.label, *figures)), strict=True)
    ends = [f",{classes[label]},{','.join(map(repr, numbers))}\r\n" for label, *numbers in distinct]
    cells = np.empty((len(top), 2), object)
    cells[:, 1] = np.array(ends, object).repeat(np.diff(firsts, append=len(top)))
    plain = all(spreadsheet_cell(text) == text for text in top.item_texts())
    cells[:, 0] = top.conditions_texts() if plain else list(map(spreadsheet_cell, top.conditions_texts()))
    with replacing(path) as partial:
        lines = [",".join(["conditions", "class", *names]), "\r\n", *cells.ravel().tolist()]
        partial.write_text("".join(lines), encoding="utf-8", newline="")


def write_table(path: Path, table: Table) -> None:
    """The rows in the user's own columns and values."""
    from kimbal_dsl.datasets.frames import decode

    frame = decode(table)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = (
            frame[name].astype("category").map(lambda value: spreadsheet_text(str(value)), na_action="ignore")
        )
    with replacing(path) as partial:
        frame.rename(columns=spreadsheet_text).to_csv(partial, index=False)


def write_origins(path: Path, table: Table, row_numbers: np.ndarray) -> None:
    """A line for each resampled row. As a column of the table, it would give the class away."""
    kinds, parents = table.origin[:, 0], table.origin[:, 1:]
    first, second = np.where(parents >= 0, row_numbers[parents].astype(object), None).T
    rows = zip((ORIGIN_NAMES[kind] for kind in kinds), first, second, strict=True)
    write_csv(path, ["origin", "row", "partner"], rows)


def write_fold_scores(path: Path, columns: dict[str, np.ndarray]) -> None:
    numbered = columns | {"run": columns["run"] + 1, "fold": columns["fold"] + 1}
    rows = zip(*(column.tolist() for column in numbered.values()), strict=True)
    write_csv(path, list(numbered), ([None if cell != cell else cell for cell in row] for row in rows))


def write_predictions(
    folder: Path, outcomes: Iterable[FoldOutcome], table: Table, row_numbers: np.ndarray, given: int
) -> None:
    """Each fold's predictions, a batch at a time so that memory stays flat, and its leading rules.

    Rows of `table` from `given` on are a test file's.
    """
    writer, folds, runs = None, [], 1
    with replacing(folder / "predictions.parquet") as path, ExitStack() as closing:
        for batch in _batches(outcomes):
            part = _predictions(batch, table, row_numbers)
            if writer is None:  # Probabilities seldom repeat, and looking for repeats is most of the cost.
                repeating = part.column_names[: -len(table.schema.classes)]
                writer = pq.ParquetWriter(path, part.schema, use_dictionary=repeating, write_statistics=False)
                closing.enter_context(writer)
            writer.write_table(part)
            folds += [(outcome.fired, outcome.rows) for outcome in batch if outcome.fired]
            runs = max((outcome.run + 1 for outcome in batch if outcome.fired), default=runs)
    test = table.take(np.arange(given, len(table))) if len(table) > given else None
    if folds:
        serialization.save(TestedRules.of(folds, runs, test), folder / "fold-rules.kimbal")


def _batches(outcomes: Iterable[FoldOutcome]) -> Iterator[list[FoldOutcome]]:
    batch: list[FoldOutcome] = []
    rows = 0
    for outcome in outcomes:
        batch.append(outcome)
        rows += len(outcome.rows) + 100
        if rows >= _BATCH_ROWS:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def _numbered(batch: list[FoldOutcome], lengths: list[int]) -> dict[str, np.ndarray]:
    return {
        part: np.repeat([getattr(outcome, part) + 1 for outcome in batch], lengths)
        for part in ("run", "fold")
    }


def _predictions(batch: list[FoldOutcome], table: Table, row_numbers: np.ndarray) -> pa.Table:
    rows, labels, proba = (
        np.concatenate([getattr(o, part) for o in batch]) for part in ("rows", "labels", "proba")
    )
    numbers = _numbered(batch, [len(outcome.rows) for outcome in batch]) | {"row": row_numbers[rows]}
    classes = _arrow_text(table.schema.classes)
    return pa.table(
        {name: _arrow(cells) for name, cells in numbers.items()}
        | {"actual": classes.take(_arrow(table.y[rows])), "prediction": classes.take(_arrow(labels))}
        | {f"p_{name}": _arrow(proba[:, at]) for at, name in enumerate(table.schema.classes)}
    )


def _arrow(cells: np.ndarray) -> pa.Array:
    """`pa.array` would import pandas."""
    buffer = pa.py_buffer(np.ascontiguousarray(cells))
    return pa.Array.from_buffers(pa.from_numpy_dtype(cells.dtype), len(cells), [None, buffer])


def _arrow_text(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
