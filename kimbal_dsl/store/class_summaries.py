"""The summary of a data set's columns by class, which a run folder keeps beside the data."""

from pathlib import Path

import msgspec

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import write_text
from kimbal_dsl.profiling.class_summary import ClassSummary, summarize_by_class
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.layout import RunLayout
from kimbal_dsl.store.record import Result
from kimbal_dsl.table import Table


def _summary_file(layout: RunLayout, key: str) -> Path:
    return layout.data_file(key).with_suffix(".summary.json")


def write_class_summary(layout: RunLayout, key: str, table: Table) -> None:
    write_text(_summary_file(layout, key), msgspec.json.encode(summarize_by_class(table)).decode() + "\n")


def read_class_summary(folder: RunFolder, result: Result) -> ClassSummary:
    """The summary of the result's data set. A folder of an earlier release lacks it, but has the rows."""
    path = _summary_file(folder, folder.record.datasets[result.dataset].key)
    if not path.exists():
        return summarize_by_class(folder.stored_data(result).table)
    try:
        summary = msgspec.json.decode(path.read_bytes(), type=ClassSummary)
        _check_groups(summary)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise KimbalError(f"`{path}` is damaged ({error})", "run the spec again") from None
    return summary


def _check_groups(summary: ClassSummary) -> None:
    """Raise a ValueError unless every figure is given for each group."""
    sizes = {len(summary.classes) + 1, len(summary.rows)}
    for column in summary.columns:
        sizes.add(len(column.missing))
        sizes.update(len(figures) for level in column.levels for figures in (level.rows, level.shares))
        if column.quartiles:
            sizes.add(len(column.quartiles))
        if column.order == () or any(len(quartiles) not in (0, 3) for quartiles in column.quartiles):
            raise ValueError("bad quartiles")
    if len(sizes) > 1:
        raise ValueError("bad number of classes")
