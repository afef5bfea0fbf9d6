"""The one interpolation, and the adding of its rows to a table."""

from collections.abc import Sequence

import numpy as np

from kimbal_dsl.data.table import COPIED, SYNTHETIC, Table


def interpolate(table: Table, seeds: np.ndarray, partners: np.ndarray, gaps: np.ndarray) -> Table:
    """A new row for each of `seeds`, of its class, at the share `gaps` of the way to its partner.

    A category comes from the nearer parent, or from the seed if the partner is of another class. A cell that
    one parent lacks comes from the nearer too, so cells are missing as often as they were. A row that is its
    own partner is copied.
    """
    y = table.y.take(seeds)
    X, start = table.X.take(partners, 0), table.X.take(seeds, 0)
    with np.errstate(over="ignore", invalid="ignore"):
        X -= start
        X *= gaps[:, None]
        X += start
    usable = np.isfinite(X)
    if table.schema.categorical.any() or not usable.all():
        nearer = np.where((gaps > 0.5) & (table.y.take(partners) == y), partners, seeds)
        X = np.where(usable & ~table.schema.categorical, X, table.X.take(nearer, 0))

    # A parent that an earlier stage made stands for the data set's row that it came from.
    origin = table.origin.take(seeds, 0)
    mixed = seeds != partners
    origin[:, 0] = np.where(mixed | (origin[:, 0] == SYNTHETIC), SYNTHETIC, COPIED)
    origin[:, 2] = np.where(mixed, table.origin[:, 1].take(partners), origin[:, 2])
    return Table(X, y, table.schema, origin)


def joined(tables: Sequence[Table]) -> Table:
    """The rows of these tables, in turn."""
    X, y, origin = (
        np.concatenate(arrays) for arrays in zip(*((t.X, t.y, t.origin) for t in tables), strict=True)
    )
    return Table(X, y, tables[0].schema, origin)


def apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to `weights` that add up to `total`."""
    running = np.cumsum(weights)
    return np.diff(np.rint(running / running[-1] * total).astype(np.int64), prepend=0)
