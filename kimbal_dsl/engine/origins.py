"""Row provenance for a plugin's sampler, which may build its table afresh and so lose `Table.origin`."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.profiling.duplicates import hash_labeled_rows
from kimbal_dsl.table import COPIED, SYNTHETIC, Table


def restore_origins(sample: Table, source: Table) -> Table:
    """`sample`, which a sampler made from `source`, with an `origin` that is true of its rows.

    Origins that the sampler carried along are kept. Otherwise rows are matched by their cells and class,
    and a row that matches none is synthetic, with -1 for its unknown parents.
    """
    if sample.X is source.X:
        return replace(sample, origin=source.origin)
    hashes, source_hashes = hash_labeled_rows(sample), hash_labeled_rows(source)
    in_source = np.isin(hashes, source_hashes)
    if np.array_equal(sample.y, source.y) and np.array_equal(hashes[in_source], source_hashes[in_source]):
        return replace(sample, origin=source.origin)  # At most, cells were edited in place.
    if len(sample.origin) == len(sample):
        parents, source_parents = sample.origin[:, 1], source.origin[:, 1]
        same_class = _has_pairs(parents, sample.y, source_parents, source.y)
        if same_class and _has_pairs(parents[in_source], hashes[in_source], source_parents, source_hashes):
            return sample
    return replace(sample, origin=_match_origins(hashes, source_hashes, source.origin))


def _has_pairs(rows: np.ndarray, values: np.ndarray, known_rows: np.ndarray, known: np.ndarray) -> bool:
    """Whether every (row, value) pair is among the known pairs."""
    pairs = set(zip(known_rows.tolist(), known.tolist(), strict=True))
    return pairs.issuperset(zip(rows.tolist(), values.tolist(), strict=True))


def _match_origins(hashes: np.ndarray, source_hashes: np.ndarray, source_origin: np.ndarray) -> np.ndarray:
    """Origins by a hash join. Equal rows pair off in order, and those left over are copies of the first."""
    source_order = np.argsort(source_hashes, kind="stable")
    first, end = (np.searchsorted(source_hashes[source_order], hashes, side) for side in ("left", "right"))
    order = np.argsort(hashes, kind="stable")
    occurrence = np.empty(len(hashes), np.int64)
    occurrence[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    matched, is_copy = first < end, first + occurrence >= end
    origin = np.tile(np.array([SYNTHETIC, -1, -1], np.int32), (len(hashes), 1))
    origin[matched] = source_origin[source_order[np.where(is_copy, first, first + occurrence)[matched]]]
    origin[is_copy & (origin[:, 0] != SYNTHETIC), 0] = COPIED
    return origin
