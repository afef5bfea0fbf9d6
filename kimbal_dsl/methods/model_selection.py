"""Stratified splitting, for `eval` and for every method that holds rows out.

Labels are booleans or whole numbers from 0. Each split draws exactly one permutation from `rng`.
Pinned specs rely on `eval` getting the same folds from the same seed in every release.
"""

import numpy as np

NEVER_TESTED = -1


def stratified_folds(labels: np.ndarray, n_folds: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Stratified k-fold: the test rows of each fold. With fewer rows than folds, the last ones are empty.

    The folds' counts of any one class differ by at most 1, and so do their sizes.
    """
    order = _shuffle_within_classes(labels, rng)
    return [order[fold::n_folds] for fold in range(n_folds)]


def stratified_fold_ids(labels: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """The same split as `stratified_folds`, as the number of each row's fold."""
    fold_ids = np.empty(len(labels), np.int64)
    fold_ids[_shuffle_within_classes(labels, rng)] = np.arange(len(labels)) % n_folds
    return fold_ids


def grouped_fold_ids(
    labels: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Stratified group k-fold, as fold ids. A group stays whole, and counts as its first row's class."""
    _, first_rows, group_ids = np.unique(groups, return_index=True, return_inverse=True)
    return stratified_fold_ids(labels[first_rows], n_folds, rng)[group_ids]


def stratified_holdout(labels: np.ndarray, test_share: float, rng: np.random.Generator) -> np.ndarray:
    """Stratified holdout, as fold ids: 0 for a test row and `NEVER_TESTED` for a training row.

    Every class keeps a training row, and has a test row unless that is its only row.
    """
    order = _shuffle_within_classes(labels, rng)
    counts, sorted_labels = np.bincount(labels), labels[order].astype(np.int64)
    n_test = np.minimum(np.maximum(np.rint(counts * test_share), 1), counts - 1)
    rank_in_class = np.arange(len(labels)) - (np.cumsum(counts) - counts)[sorted_labels]
    fold_ids = np.empty(len(labels), np.int64)
    fold_ids[order] = np.where(rank_in_class < n_test[sorted_labels], 0, NEVER_TESTED)
    return fold_ids


def sample_rows(n_rows: int, size: int) -> np.ndarray:
    """A simple random sample of at most `size` row numbers, rising. It is the same on every call."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def sample_by_class(labels: np.ndarray, size: int) -> list[np.ndarray]:
    """A case-control sample: for each class that has rows, `sample_rows` of at most `size` of them."""
    by_class = (np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels)))
    return [rows.take(sample_rows(len(rows), size)) for rows in by_class]


def _shuffle_within_classes(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Row numbers sorted by class, in random order within each class."""
    shuffled = rng.permutation(len(labels))
    # NumPy sorts narrow integers by radix, in linear time.
    narrow = labels.astype(np.min_scalar_type(int(labels.max(initial=0))))
    return shuffled[narrow.take(shuffled).argsort(kind="stable")]


def rarest_class(counts: np.ndarray) -> int:
    """The class with the fewest rows, of those that have any; the first on a tie."""
    return int(np.where(counts > 0, counts, np.inf).argmin())
