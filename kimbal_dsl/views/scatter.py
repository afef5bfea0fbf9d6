"""The rows in two dimensions: which were kept, made and removed."""

from collections.abc import Callable
from math import ceil

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.render.chart import Axis, Chart, Mark, Series
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.table import ORIGINAL, SYNTHETIC, Table

_MOST_FEATURES = 300
_MOST_LEVELS = 12
_LEAST_POINTS = 60
_MOST_CLASSES = 8


def scatter_chart(folder: RunFolder, result: Result, most_points: int = 3000) -> Chart | None:
    """The rows of the final fit by class. Without resampling, or before that fit, the data as it was read."""
    data, resampled = folder.data(result), folder.resampled(result)
    table = resampled or data.table
    if not table.X.size:
        return None
    kinds = table.origin[:, 0]
    groups: list[tuple[Mark, Table, np.ndarray]] = [
        ("points", table, np.flatnonzero(kinds == ORIGINAL)),
        ("synthetic", table, np.flatnonzero(kinds == SYNTHETIC)),
    ]
    remarks = []
    if resampled is not None:
        if np.abs(table.origin[:, 1]).max() >= len(data.table):
            raise KimbalError(f"the resampled rows in `{folder.path}` are damaged", "run the spec again")
        gone = data.table.take(data.removed_in(table))
        if table.schema != gone.schema and result.final and result.final.has_model:
            gone = Table.of(folder.model(result).transform(gone.X), gone.y, table.schema)
        if table.schema == gone.schema:
            groups.append(("removed", gone, np.arange(len(gone))))
        elif len(gone):
            remarks.append("Removed rows are not drawn, since the pipeline changes the columns.")
    random = np.random.default_rng(0)
    originals = groups[0][2] if len(groups[0][2]) > 2 else np.arange(len(table))
    labels, project = _plane(table.take(random.permutation(originals)[:2000]))
    total = sum(len(rows) for _, _, rows in groups)
    series = []
    for mark, source, rows in groups:
        for hue, (name, own) in enumerate(_by_class(source, rows, data.table.class_counts)):
            if len(own):
                size = max(ceil(len(own) * most_points / total), _LEAST_POINTS)
                x, y = project(source.X[random.permutation(own)[:size]]).T
                state = mark if mark != "points" else "kept" if resampled else ""
                series.append(Series(f"{name}, {state}" if state else name, x, y, mark, hue=hue))
    if (drawn := sum(len(s.x) for s in series)) < total:
        remarks.append(f"A sample of {drawn:,} of the {total:,} rows, with more of the smallest groups.")
    return Chart(
        "Rows after resampling" if resampled else "Rows by class",
        Axis.over(labels[0], np.concatenate([s.x for s in series] or [np.empty(0)])),
        Axis.over(labels[1], np.concatenate([s.y for s in series] or [np.empty(0)])),
        tuple(series),
        " ".join(remarks),
    )


def _by_class(table: Table, rows: np.ndarray, sizes: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Largest first, so that rare classes are drawn on top."""
    order, y = np.argsort(-sizes, kind="stable"), table.y[rows]
    named = order if len(order) <= _MOST_CLASSES else order[: _MOST_CLASSES - 1]
    groups = [(table.schema.classes[label], rows[y == label]) for label in named]
    return [*groups, ("other classes", rows[(y >= 0) & ~np.isin(y, named)])]


def _plane(sample: Table) -> tuple[list[str], Callable[[np.ndarray], np.ndarray]]:
    """Two complete numeric columns as they are; otherwise the first two principal components."""
    schema = sample.schema
    if len(schema.columns) == 2 and not schema.categorical.any() and np.isfinite(sample.X).all():
        return [column.name for column in schema.columns], np.nan_to_num
    columns, levels = _features(sample)
    scale = np.maximum(np.abs(np.nan_to_num(sample.X[:, columns])).max(0), 1e-300)

    def expanded(X: np.ndarray) -> np.ndarray:
        cells = X[:, columns]
        return np.where(levels >= 0, cells == levels, cells / scale)

    known = np.ma.masked_invalid(expanded(sample.X))
    centre = known.mean(0).filled(0)
    spread = np.where(levels >= 0, np.sqrt(0.5), np.maximum(known.std(0).filled(1), 1e-12))

    def standard(X: np.ndarray) -> np.ndarray:
        # One wild cell would squeeze every other row into a dot.
        return np.nan_to_num((expanded(X) - centre) / spread).clip(-6, 6)

    cells = standard(sample.X)
    cells = np.pad(cells, ((0, 0), (0, max(2 - len(columns), 0))))
    variances, directions = np.linalg.eigh(cells.T @ cells)
    top = directions[: len(columns), [-1, -2]]
    top = top * np.where(top.sum(0) < 0, -1, 1)
    shares = np.maximum(variances[[-1, -2]], 0) / max(variances.sum(), 1e-300)
    labels = [f"component {at} ({share:.0%} of variance)" for at, share in enumerate(shares, 1)]
    return labels, lambda X: standard(X) @ top


def _features(sample: Table) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's column, and the category that it flags or -1 for a number; the most varied ones."""
    found = []
    for column, cells in enumerate(sample.X.T):
        values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        shares = counts / len(cells)
        if sample.schema.categorical[column]:
            common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            found += [(2 * shares[at] * (1 - shares[at]), column, values[at]) for at in common]
        else:
            found.append((shares @ (1 - shares), column, -1))
    table = np.array(sorted(found, key=lambda entry: -entry[0])[:_MOST_FEATURES] or [(0, 0, -1)])
    return table[:, 1].astype(np.int64), table[:, 2]
