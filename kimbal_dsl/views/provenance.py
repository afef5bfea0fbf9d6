"""What a run was given and how it was made: its data, stages, seeds and versions."""

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import counted
from kimbal_dsl.store.record import DataRecord, RunRecord
from kimbal_dsl.views.results import numbers_text, protocol_text

_MOST_COLUMNS, _MOST_CLASSES, _MOST_PIPELINES = 30, 12, 40


def data_text(dataset: DataRecord) -> str:
    report = dataset.report
    used, total = sum(column.used for column in report.columns), max(sum(report.classes.values()), 1)
    named = [f"`{name}` {rows:,} ({rows / total:.1%})" for name, rows in report.classes.items()]
    if named[_MOST_CLASSES:]:
        named[_MOST_CLASSES:] = [f"and {len(named) - _MOST_CLASSES} more"]
    size = counted(report.rows, "node" if report.graph else "row")
    columns = f" and {counted(used, 'column')} to learn from" * bool(used)
    positive = f" The positive class is `{report.positive}`." * (len(report.classes) == 2)
    target = f"The target is `{report.target}`: {', '.join(named)}."
    return f"`{dataset.name}` has {size}{columns}. {target}{positive}"


def columns_grid(dataset: DataRecord) -> Grid | None:
    """Of many columns, those that were left out or have gaps come first."""
    columns = list(dataset.report.columns)
    if columns[_MOST_COLUMNS:]:
        columns.sort(key=lambda column: (column.used, -column.missing))
    rows = tuple(
        (c.name, c.kind, f"{c.missing:,}", "yes" if c.used else f"no: {c.reason}" if c.reason else "no")
        for c in columns[:_MOST_COLUMNS]
    )
    more = f"And {counted(len(columns) - len(rows), 'more column')}." * (len(rows) < len(columns))
    return (
        Grid(("column", "kind", "missing", "used"), rows, frozenset({2}), "Columns", more) if rows else None
    )


def datasets_grid(record: RunRecord) -> Grid:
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
        text = protocol_text(result) + ", seed 0" * (result.evaluation is None)
        numbers.setdefault(text, []).append(number)
    rows = tuple((numbers_text(own), text) for text, own in numbers.items())
    return Grid(("#", "evaluation"), rows, title="Folds and seeds")


def stages_grid(record: RunRecord) -> Grid:
    numbers: dict[str, list[int]] = {}
    for number, result in enumerate(record.results, 1):
        numbers.setdefault(" | ".join(result.stages), []).append(number)
    rows = tuple((numbers_text(own), stages) for stages, own in numbers.items())[:_MOST_PIPELINES]
    more = f"And {counted(len(numbers) - len(rows), 'more pipeline')}." * (len(rows) < len(numbers))
    return Grid(("#", "stages"), rows, title="Stages, with the implied ones", note=more)


def versions_grid(record: RunRecord) -> Grid:
    return Grid(tuple(record.versions), (tuple(record.versions.values()),), title="Versions")
