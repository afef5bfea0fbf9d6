from dataclasses import replace

import numpy as np
import pytest
from scipy.special import xlogy
from scipy.stats import beta, rankdata

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.scorecards.binning import BinMapper
from kimbal_dsl.methods.trees.grower import TreeGrower
from kimbal_dsl.methods.trees.histogram_grower import HistogramGrower, bins_suffice
from kimbal_dsl.methods.trees.nodes import LEAF
from tests.tables import random_table, table_of


def grow(table, pruned, weight=None):
    trees = TreeGrower(table).grow([np.ones(len(table), int) if weight is None else weight], pruned=pruned)
    trees.check()
    return trees


def two_class_table(seed, rows):
    table = random_table(seed, rows)
    return table_of(table.X, table.y > 0, {j: n for j, n in enumerate(table.schema.levels) if n})


def information(counts):
    return xlogy(sum(counts), sum(counts)) - xlogy(counts, counts).sum()


def gain(y, is_left):
    return information(np.bincount(y)) - sum(
        information(np.bincount(y[side])) for side in (is_left, ~is_left)
    )


def goes_left(table, j, value, missing):
    x = table.X[:, j]
    is_left = (x == value if table.schema.categorical[j] else x <= value) | np.isnan(value)
    return np.where(np.isnan(x), not missing, is_left)


def splits(table, j):
    """Every test on a column, as its gain and the sizes of its two sides."""
    is_missing = np.isnan(table.X[:, j])
    values = np.unique(table.X[~is_missing, j])[: None if table.schema.categorical[j] else -1]
    tests = [(value, missing) for missing in ([0, 1] if is_missing.any() else [1]) for value in values]
    for value, missing in [(np.nan, 1), *tests]:
        is_left = goes_left(table, j, value, missing)
        if is_left.any() and not is_left.all():
            yield gain(table.y, is_left), is_left.sum(), (~is_left).sum()


def gain_of(trees, node, table):
    return gain(table.y, goes_left(table, trees.column[node], trees.value[node], trees.missing[node]))


def rows_by_node(trees, table):
    rows = {0: table}
    for node, j in enumerate(trees.column):
        node_rows = rows[node]
        yield node, node_rows
        if j != LEAF:
            side = ~goes_left(node_rows, j, trees.value[node], trees.missing[node])
            rows.update({trees.child[node] + s: node_rows.take(np.flatnonzero(side == s)) for s in (0, 1)})


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("make", [random_table, two_class_table])
def test_every_unpruned_split_has_the_best_gain(seed, make):
    table = make(seed, 60)
    trees = grow(table, pruned=False)
    for node, rows in rows_by_node(trees, table):
        np.testing.assert_array_equal(trees.counts[node], rows.class_counts)
        gains = [gain for j in range(table.X.shape[1]) for gain, _, _ in splits(rows, j)]
        if trees.column[node] == LEAF:
            assert not gains or len(set(rows.y)) == 1
            assert (trees.leaf_indices(rows.X) == node).all()
        else:
            assert gain_of(trees, node, rows) == pytest.approx(max(gains), abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("make", [random_table, two_class_table])
@pytest.mark.parametrize("min_rows", [1, 4])
def test_a_random_split_is_the_best_of_its_column(seed, make, min_rows):
    table = make(seed, 120)
    trees = TreeGrower(table).grow_random([np.full(120, 3)], min_rows, np.random.default_rng(seed))
    trees.check()
    for node, rows in rows_by_node(trees, table):
        np.testing.assert_array_equal(trees.counts[node], 3 * rows.class_counts)
        gains = [
            [gain for gain, *sides in splits(rows, j) if min(sides) >= min_rows]
            for j in range(table.X.shape[1])
        ]
        if trees.column[node] == LEAF:
            assert len(rows) >= min_rows and (not any(gains) or len(set(rows.y)) == 1)
        else:
            assert gain_of(trees, node, rows) == pytest.approx(max(gains[trees.column[node]]), abs=1e-5)


def test_a_random_split_tries_the_root_of_the_columns():
    rng = np.random.default_rng(0)
    X = rng.random((5000, 16))
    trees = TreeGrower(table_of(X, X[:, 5] > 0.5)).grow_random([np.ones(5000, int)] * 300, 2000, rng)
    assert (trees.column[trees.roots] == 5).mean() == pytest.approx(4 / 16, abs=0.07)
    assert len(set(trees.column[trees.roots])) > 10


def gain_ratios(rows):
    """The gain ratio of each column that it would consider."""
    by_column = {}
    for j, is_category in enumerate(rows.schema.categorical):
        min_leaf = 2 if is_category else np.clip(len(rows) // (10 * len(set(rows.y))), 2, 25)
        if tests := [test for test in splits(rows, j) if min(test[1:]) >= min_leaf]:
            gain, *sides = max(tests, key=lambda test: round(test[0], 9))
            gain -= 0 if is_category and len(tests) == 2 else np.log(len(tests))
            if gain > 1e-6:
                by_column[j] = gain, information(np.array(sides))
    average = np.mean([gain for gain, _ in by_column.values()])
    return {j: gain / split for j, (gain, split) in by_column.items() if gain >= average - 1e-6}


@pytest.mark.parametrize("seed", range(15))
def test_every_pruned_split_has_the_best_gain_ratio(seed):
    table = random_table(seed, 250)
    trees = grow(table, pruned=True)
    for node, rows in rows_by_node(trees, table):
        np.testing.assert_array_equal(trees.counts[node], rows.class_counts)
        if trees.column[node] != LEAF:
            ratios = gain_ratios(rows)
            assert ratios[trees.column[node]] == pytest.approx(max(ratios.values()), abs=1e-5)


@pytest.mark.parametrize(
    "sides", [((15, 0), (1, 1)), ((6, 4), (4, 5)), ((30, 10), (9, 10)), ((9, 1), (1, 9)), ((20, 2), (0, 4))]
)
def test_pruning_follows_the_binomial_bound(sides):
    def errors(counts):
        return sum(counts) * beta.ppf(0.75, min(counts) + 1, max(counts))

    table = table_of(np.repeat([0, 0, 1, 1], np.ravel(sides)), np.repeat([0, 1, 0, 1], np.ravel(sides)))
    stays = errors(np.sum(sides, 0)) > errors(sides[0]) + errors(sides[1]) + 0.1
    assert len(grow(table, pruned=True).column) == (3 if stays else 1)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("pruned", [False, True])
def test_a_weight_is_a_repeated_row(seed, pruned):
    table, weight = random_table(seed, 200), np.random.default_rng(seed).integers(4, size=200)
    weighted, repeated = grow(table, pruned, weight), grow(table.take(np.arange(200).repeat(weight)), pruned)
    for field in ("column", "value", "child", "missing", "counts"):
        np.testing.assert_array_equal(getattr(weighted, field), getattr(repeated, field))


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [(0.1, 0.2, 0.15), (2, 3, 2.5), (1, np.nextafter(1, 2), 1), (-1.7e308, 1.7e308, 0), (0, 5e-324, 0)],
)
def test_a_threshold_is_short_and_separates(low, high, cut):
    assert grow(table_of([low, high], [0, 1]), pruned=False).value[0] == cut


def test_rows_without_a_class_are_refused():
    with pytest.raises(KimbalError, match="without a class"):
        TreeGrower(table_of([1, 2, 3], [0, 1, -1]))


def deal(table, n_parts):
    """Disjoint sets of rows, which leave some out."""
    return np.array_split(np.random.default_rng(0).permutation(len(table)), n_parts + 1)[1:]


def misclassified_by_own_tree(trees, cells, y, parts):
    labels = trees.counts.argmax(1)[trees.leaf_indices(cells)]
    return sorted(row for tree, rows in enumerate(parts) for row in rows if labels[tree, row] != y[row])


def numbered(parts):
    return np.concatenate(parts), np.arange(len(parts)).repeat([len(part) for part in parts])


def test_trees_on_parts_equal_trees_on_masks():
    table = random_table(5, 700)
    parts = deal(table, 4)
    on_parts, wrong = TreeGrower(table).grow_on_parts(*numbered(parts))
    on_masks = TreeGrower(table).grow((np.isin(np.arange(700), rows) for rows in parts), pruned=True)
    for name in ("roots", "column", "value", "child", "missing", "counts"):
        np.testing.assert_array_equal(getattr(on_parts, name), getattr(on_masks, name))
    assert sorted(wrong) == misclassified_by_own_tree(on_masks, table.X, table.y, parts)


@pytest.mark.parametrize("seed", range(12))
def test_histogram_splits_have_the_best_gain_ratio(seed):
    table = random_table(seed, 400)
    ranks = np.floor(rankdata(table.X, "dense", axis=0, nan_policy="omit") / 14)
    few = np.where(np.nanmax(ranks, 0) > 1, ranks, table.X)  # Each value gets a bin of its own.
    table = replace(table, X=few)
    grower = HistogramGrower(table)
    trees, _ = grower.grow_on_parts(*numbered([np.arange(400)]))
    for node, rows in rows_by_node(trees, replace(table, X=grower.cells(np.arange(400)))):
        np.testing.assert_array_equal(trees.counts[node], rows.class_counts)
        if trees.column[node] != LEAF:
            ratios = gain_ratios(rows)
            assert ratios[trees.column[node]] == pytest.approx(max(ratios.values()), abs=2e-3)
    assert len(trees.column) == len(grow(table, pruned=True).column)


@pytest.mark.parametrize("seed", range(6))
def test_histogram_trees_name_the_rows_that_they_get_wrong(seed):
    narrow = random_table(seed, 3000)
    extra = np.random.default_rng(seed).integers(100, size=(3000, 20)) + 10.0 * narrow.y[:, None]
    levels = {j: n for j, n in enumerate(narrow.schema.levels) if n} | {narrow.X.shape[1]: 150}
    table = table_of(np.hstack([narrow.X, extra]), narrow.y, levels, classes=5)
    grower, parts = HistogramGrower(table), deal(table, 3)
    trees, wrong = grower.grow_on_parts(*numbered(parts))
    assert sorted(wrong) == misclassified_by_own_tree(trees, grower.cells(np.arange(3000)), table.y, parts)
    assert 0 < len(wrong) < 0.3 * 2250


@pytest.mark.parametrize("seed", range(4))
def test_bagged_histogram_trees_route_raw_rows_as_they_were_counted(seed):
    table = random_table(seed, 2000)
    draws = np.bincount(np.random.default_rng(seed).integers(2000, size=2000), minlength=2000)
    grower = HistogramGrower(table)
    assert grower.names_all_categories()
    trees = grower.grow([draws])
    trees.check()
    counts, is_leaf = np.zeros_like(trees.counts), trees.column == LEAF
    np.add.at(counts, (trees.leaf_indices(table.X)[0], table.y), draws)
    np.testing.assert_array_equal(counts[is_leaf], trees.counts[is_leaf])
    assert np.isnan(trees.value[~is_leaf]).any()
    assert counts.max(1).sum() > 0.98 * 2000


def test_bins_suffice_for_a_smooth_border_but_not_for_fine_stripes_or_many_categories():
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 4))
    y = X.sum(1) + rng.normal(0, 0.2, len(X)) > 2.5
    assert bins_suffice(table_of(X, y))
    assert not bins_suffice(table_of(X, X[:, 0] * 100 % 1 > 0.5))
    assert not bins_suffice(table_of(np.column_stack([X, rng.integers(50, size=len(X))]), y, {4: 50}))


def test_bins_keep_a_sharp_edge_between_classes():
    x = np.random.default_rng(0).random(20_000)
    _, wrong = HistogramGrower(table_of(x, x > 0.987)).grow_on_parts(*numbered([np.arange(20_000)]))
    assert len(wrong) < 100  # Quantiles alone would blur all 260 rare rows.


@pytest.mark.parametrize("n_points", [0, 1, 7, 41, 64, 300])
def test_bin_codes_are_numpys(n_points):
    rng = np.random.default_rng(n_points)
    points, x = np.arange(n_points) * 2.0, rng.integers(-2, 2 * n_points + 2, 700) * 1.0
    x[::9] = np.nan
    codes = BinMapper([points, points], np.array([True, False])).transform(np.column_stack([x, x]))
    ranks = np.stack([points.searchsorted(x), np.where(np.isin(x, points), x // 2, n_points)])
    np.testing.assert_array_equal(codes, np.where(np.isnan(x), 0, ranks + 1))
