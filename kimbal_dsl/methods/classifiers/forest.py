"""`fit forest`."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.preprocessing.preprocessor import Preprocessor, skip_sklearn_validation
from kimbal_dsl.methods.trees.classifiers import BaggingModel, bootstrap_weights, with_out_of_bag
from kimbal_dsl.methods.trees.discretized import grow_in_original_units
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.methods.weighting import integer_weights
from kimbal_dsl.table import Table

# A standard deviation of more interquartile ranges than this comes from outliers.
_MAX_SD_PER_IQR = 10
# Quartiles are taken from about this many rows.
_QUARTILE_ROWS = 2_000


@method("fit", takes=("table", "items"), example="fit forest(trees=100)", takes_weights=True)
def forest(
    data: Table | Items,
    context: Context,
    *,
    trees: Annotated[int, Count("How many trees vote", most=10_000)] = 100,
    leaf: Annotated[int, Count("The fewest rows in a leaf")] = 1,
) -> BaggingModel:
    """scikit-learn's random forest.

    Each of a column's 64 commonest categories can be split off, and empty cells go the way that fits best.
    On a rare class, resample first.
    """
    in_bag: list[np.ndarray] = []
    grown = grow_in_original_units(data, lambda table: _fit_forest(table, trees, leaf, context, in_bag))
    return with_out_of_bag(BaggingModel(grown), data, in_bag, context)


def _fit_forest(
    table: Table, n_trees: int, min_samples_leaf: int, context: Context, in_bag: list[np.ndarray]
) -> Trees:
    """A random forest: scikit-learn's trees on bootstrap samples of the preprocessed table.

    Each tree's packed mask of the rows that it drew is appended to `in_bag`.
    """
    from sklearn.tree import DecisionTreeClassifier

    preprocessor = _with_robust_scales(Preprocessor.fit(table), table)
    # scikit-learn splits in single precision, which centering keeps fine enough for dates and large codes.
    X = np.hstack([preprocessor.standardize(table.X), preprocessor.one_hot(table.X)], dtype=np.float32)
    X = np.asfortranarray(X)
    # RandomForestClassifier fits these same trees, but spends as long again on copying and checking each.
    estimator = DecisionTreeClassifier(
        max_features="sqrt",
        min_samples_leaf=min_samples_leaf,
        random_state=np.random.RandomState(context.rng.integers(2**31)),
    )
    has_missing = bool(np.isnan(X).any())  # It learns of missing values only by checking its input.
    sklearn_trees, weight = [], integer_weights(table)
    with skip_sklearn_validation():
        for _ in range(n_trees):
            raise_if_cancelled()
            drawn = context.rng.integers(len(table), size=len(table))
            sample_weight = bootstrap_weights(drawn, weight, in_bag).astype(np.float64)
            sklearn_trees.append(estimator.fit(X, table.y, sample_weight, check_input=has_missing).tree_)
    return _convert_sklearn_trees(sklearn_trees, preprocessor, table)


def _with_robust_scales(preprocessor: Preprocessor, table: Table) -> Preprocessor:
    """Centre and scale by quartiles each column whose outliers would squeeze its other values together.

    The quartiles are those of the distinct values, so that a column of mostly zeros has a spread too.
    """
    center, scale = preprocessor.center.copy(), preprocessor.scale.copy()
    sample = table.X[:: max(len(table) // _QUARTILE_ROWS, 1)]
    for i, column in enumerate(preprocessor.numeric):
        values = np.unique(sample[:, column])
        values = values[np.isfinite(values)]
        if len(values) > 2:
            low, median, high = values[np.arange(1, 4) * (len(values) - 1) // 4]
            if scale[i] / _MAX_SD_PER_IQR > high - low:
                center[i], scale[i] = median, high - low
    return replace(preprocessor, center=center, scale=scale)


def _convert_sklearn_trees(sklearn_trees: list[Any], preprocessor: Preprocessor, table: Table) -> Trees:
    """Convert scikit-learn's `tree_` objects to `Trees`, on the table's own columns and units.

    Nodes are renumbered so that the roots come first and siblings are adjacent.
    """

    def concatenate(attribute: str) -> np.ndarray:
        return np.concatenate([getattr(tree, attribute) for tree in sklearn_trees])

    sizes = np.array([tree.node_count for tree in sklearn_trees])
    starts = np.cumsum(sizes) - sizes
    internal = np.flatnonzero(concatenate("children_left") >= 0)
    offset = np.repeat(starts, sizes)[internal]
    left = concatenate("children_left")[internal] + offset
    right = concatenate("children_right")[internal] + offset
    feature, threshold = concatenate("feature")[internal], concatenate("threshold")[internal]
    is_indicator = feature >= len(preprocessor.numeric)

    first_child = len(sklearn_trees) + 2 * np.arange(len(internal))
    new_index = np.empty(sizes.sum(), np.int64)
    new_index[starts] = np.arange(len(sklearn_trees))
    # An indicator's right branch is the one where the category's test holds.
    new_index[left], new_index[right] = first_child + is_indicator, first_child + ~is_indicator

    column, child, missing = np.full(len(new_index), LEAF, np.int32), *np.zeros((2, len(new_index)), np.int32)
    value, split_nodes = np.zeros(len(new_index)), new_index[internal]
    column[split_nodes] = np.concatenate([preprocessor.numeric, preprocessor.columns])[feature]
    child[split_nodes] = first_child
    scale = np.concatenate([preprocessor.scale, np.zeros(len(preprocessor.codes))])[feature]
    thresholds = np.concatenate([preprocessor.center, preprocessor.codes])[feature] + threshold * scale
    # Digits past single precision are noise, which would show in reasons as 0.4999999983.
    precision = 10.0 ** np.floor(5 - np.log10(np.where(is_indicator, 1, scale))).clip(-300, 300)
    # An infinite threshold separates present values from missing ones.
    value[split_nodes] = np.where(np.isinf(threshold), np.nan, np.rint(thresholds * precision) / precision)
    missing[split_nodes] = is_indicator | (concatenate("missing_go_to_left")[internal] == 0)
    counts = np.zeros((len(new_index), len(table.schema.classes)), np.int32)
    class_counts = concatenate("value")[:, 0] * concatenate("weighted_n_node_samples")[:, None]
    counts[np.ix_(new_index, np.flatnonzero(table.class_counts))] = np.rint(class_counts)
    return Trees(table.schema, np.arange(len(sklearn_trees)), column, value, child, missing, counts)
