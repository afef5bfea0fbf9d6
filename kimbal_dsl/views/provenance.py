"""What a run was given and how it was made: its data, stages, seeds and versions."""

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.store.record import DataRecord, RunRecord
from kimbal_dsl.views.columns import column_grid
from kimbal_dsl.views.results import numbers_text, protocol_text

# How many the report lists before it counts the rest.
_MAX_COLUMNS = 30
_MAX_CLASSES = 12
_MAX_PIPELINES = 40


def data_text(dataset: DataRecord) -> str:
    """Describe a data set's size, target and classes in a few sentences."""
    report = dataset.report
    used, total = sum(column.used for column in report.columns), max(sum(report.classes.values()), 1)
    class_texts = [f"`{name}` {rows:,} ({rows / total:.1%})" for name, rows in report.classes.items()]
    if class_texts[_MAX_CLASSES:]:
        class_texts[_MAX_CLASSES:] = [f"and {len(class_texts) - _MAX_CLASSES} more"]
    size = pluralize(report.rows, "node" if report.graph else "row")
    columns = f" and {pluralize(used, 'column')} to learn from" if used else ""
    positive = f" The positive class is `{report.positive}`." if len(report.classes) == 2 else ""
    target = f"The target is `{report.target}`: {', '.join(class_texts)}."
    return f"`{dataset.name}` has {size}{columns}. {target}{positive}"


def columns_grid(dataset: DataRecord) -> Grid | None:
    """The table of a data set's columns. Of many, those that were left out or have gaps come first."""
    columns = list(dataset.report.columns)
    if columns[_MAX_COLUMNS:]:
        columns.sort(key=lambda column: (column.used, -column.missing))
    n_hidden = len(columns) - _MAX_COLUMNS
    more = f"And {pluralize(n_hidden, 'more column')}." if n_hidden > 0 else ""
    return column_grid(columns[:_MAX_COLUMNS], "Columns", more) if columns else None


def datasets_grid(record: RunRecord) -> Grid:
    """A row for each data set, with its size and imbalance ratio."""
    rows = []
    for dataset in record.datasets:
        report = dataset.report
        counts = {name: rows for name, rows in report.classes.items() if rows} or {"": 1}
        rarest = min(counts, key=counts.__getitem__)
        rows.append(
            (
                dataset.name,
                f"{report.rows:,}",
                f"{sum(column.used for column in report.columns):,}",
                f"{sum(column.missing for column in report.columns if column.used):,}",
                f"{len(report.classes):,}",
                rarest,
                f"{counts[rarest]:,}",
                f"{max(counts.values()) / counts[rarest]:,.1f}",
            )
        )
    header = ("data", "rows", "columns", "missing", "classes", "rarest", "its rows", "imbalance")
    note = "Imbalance is the rows of the commonest class for each row of the rarest."
    return Grid(header, tuple(rows), frozenset({1, 2, 3, 4, 6, 7}), "Data sets", note)


def protocols_grid(record: RunRecord) -> Grid:
    """How each result was evaluated, with its seed."""
    numbers: dict[str, list[int]] = {}
    for number, result in enumerate(record.results, 1):
        text = protocol_text(result)
        if result.eval_options is None:
            text += ", seed 0"
        numbers.setdefault(text, []).append(number)
    rows = tuple((numbers_text(group), text) for text, group in numbers.items())
    return Grid(("#", "evaluation"), rows, title="Folds and seeds")


def stages_grid(record: RunRecord) -> Grid:
    """A row for each distinct pipeline, with its implied stages written out."""
    numbers: dict[str, list[int]] = {}
    for number, result in enumerate(record.results, 1):
        numbers.setdefault(" | ".join(result.stages), []).append(number)
    rows = tuple((numbers_text(group), stages) for stages, group in numbers.items())[:_MAX_PIPELINES]
    more = f"And {pluralize(len(numbers) - len(rows), 'more pipeline')}." if len(rows) < len(numbers) else ""
    return Grid(("#", "stages"), rows, title="Stages, with the implied ones", note=more)


def versions_grid(record: RunRecord) -> Grid:
    """The versions of kimbal and its libraries that made the run."""
    return Grid(tuple(record.versions), (tuple(record.versions.values()),), title="Versions")
