"""A scatter plot of the rows in two dimensions: which were kept, synthesized and removed."""

from collections.abc import Callable
from math import ceil

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.preprocessing.pca import principal_axes
from kimbal_dsl.render.chart import Axis, Chart, Mark, Series
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.table import ORIGINAL, SYNTHETIC, Column, Table

# These three bound the size of the PCA, and so its time.
_MAX_FEATURES = 300
_MAX_CATEGORIES = 12  # Indicator features for one column.
_MAX_FIT_ROWS = 2000

_MAX_Z_SCORE = 6  # Unclipped, one outlier would squeeze every other row into a dot.
_MIN_SERIES_POINTS = 60  # Sampling leaves a series at least so many, so that a rare class still shows.
_MAX_CLASSES = 8  # With more, the smallest classes share one series.
_MAX_TICKS = 7  # On an axis of ordered categories; as many as a numeric axis has.


def scatter_chart(folder: RunFolder, result: Result, max_points: int = 3000) -> Chart | None:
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
        removed = data.table.take(data.removed_rows(table))
        if (
            table.schema != removed.schema
            and result.final
            and result.final.has_model
            and not result.final.is_unstorable
        ):
            removed = Table.of(folder.model(result).transform(removed.X), removed.y, table.schema)
        if table.schema == removed.schema:
            groups.append(("removed", removed, np.arange(len(removed))))
        elif len(removed):
            remarks.append("Removed rows are not drawn, since the pipeline changes the columns.")
    rng = np.random.default_rng(0)
    originals = groups[0][2] if len(groups[0][2]) > 2 else np.arange(len(table))
    axes, project = _fit_projection(table.take(rng.permutation(originals)[:_MAX_FIT_ROWS]))
    total = sum(len(rows) for _, _, rows in groups)
    series = []
    for mark, source, rows in groups:
        state: str = mark
        if mark == "points":
            state = "kept" if resampled else ""
        for hue, (name, class_rows) in enumerate(_group_by_class(source, rows, data.table.class_counts)):
            if len(class_rows):
                size = max(ceil(len(class_rows) * max_points / total), _MIN_SERIES_POINTS)
                x, y = project(source.X[rng.permutation(class_rows)[:size]]).T
                series.append(Series(f"{name}, {state}" if state else name, x, y, mark, color_index=hue))
    n_drawn = sum(len(s.x) for s in series)
    if n_drawn < total:
        remarks.append(f"A sample of {n_drawn:,} of the {total:,} rows, with more of the smallest groups.")
    return Chart(
        "Rows after resampling" if resampled else "Rows by class",
        _axis(axes[0], np.concatenate([s.x for s in series] or [np.empty(0)])),
        _axis(axes[1], np.concatenate([s.y for s in series] or [np.empty(0)])),
        tuple(series),
        " ".join(remarks),
    )


def _axis(column: Column, values: np.ndarray) -> Axis:
    """The axis for a plotted column. The ticks of an ordinal one are its categories, evenly thinned."""
    if column.order is None:
        return Axis.from_values(column.name, values)
    ticks = tuple(enumerate(column.order))[:: ceil(len(column.order) / _MAX_TICKS)]
    return Axis(column.name, -0.5, len(column.order) - 0.5, ticks)


def _group_by_class(table: Table, rows: np.ndarray, sizes: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Each class's name and its members among `rows`; largest first, so that rare ones are drawn on top."""
    order, y = np.argsort(-sizes, kind="stable"), table.y[rows]
    largest = order if len(order) <= _MAX_CLASSES else order[: _MAX_CLASSES - 1]
    groups = [(table.schema.classes[label], rows[y == label]) for label in largest]
    return [*groups, ("other classes", rows[(y >= 0) & ~np.isin(y, largest)])]


def _fit_projection(sample: Table) -> tuple[list[Column], Callable[[np.ndarray], np.ndarray]]:
    """The two plotted columns, and a function from rows to their plot coordinates (rows × 2).

    Two complete numeric or ordinal columns are drawn as they are, and anything else by its first two
    principal components. Unlike `reduce pca`, this bounds the number of features and clips outliers.
    """
    schema = sample.schema
    if len(schema.columns) == 2 and not schema.categorical.any() and np.isfinite(sample.X).all():
        return list(schema.columns), np.nan_to_num
    columns, levels = _select_features(sample)
    scale = np.maximum(np.abs(np.nan_to_num(sample.X[:, columns])).max(0), 1e-300)

    def encode(X: np.ndarray) -> np.ndarray:
        values = X[:, columns]
        return np.where(levels >= 0, values == levels, values / scale)

    encoded = np.ma.masked_invalid(encode(sample.X))
    center = encoded.mean(0).filled(0)
    std = np.where(levels >= 0, np.sqrt(0.5), np.maximum(encoded.std(0).filled(1), 1e-12))

    def standardize(X: np.ndarray) -> np.ndarray:
        return np.nan_to_num((encode(X) - center) / std).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)

    # Padding with zeros gives two components even from a single row or feature.
    padding = [(0, max(2 - size, 0)) for size in (len(sample), len(columns))]
    variances, axes = principal_axes(np.pad(standardize(sample.X), padding))
    top = axes[: len(columns), :2]
    top = top * np.where(top.sum(0) < 0, -1, 1)  # So that most features grow along each axis.
    shares = variances[:2] / max(variances.sum(), 1e-300)
    components = [Column(f"component {i} ({share:.0%} of variance)") for i, share in enumerate(shares, 1)]
    return components, lambda X: standardize(X) @ top


def _select_features(sample: Table) -> tuple[np.ndarray, np.ndarray]:
    """The features of highest Gini impurity: each one's column, and its category or -1 for a number."""
    features = []
    for column, values in enumerate(sample.X.T):
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        shares = counts / len(values)
        if sample.schema.categorical[column]:
            common = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
            features += [(2 * shares[i] * (1 - shares[i]), column, distinct[i]) for i in common]
        else:
            features.append((shares @ (1 - shares), column, -1))
    table = np.array(sorted(features, key=lambda entry: -entry[0])[:_MAX_FEATURES] or [(0, 0, -1)])
    return table[:, 1].astype(np.int64), table[:, 2]
