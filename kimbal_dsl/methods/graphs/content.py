"""Nodes' content as sparse features, and the two classifiers that graph methods fit on it.

The features hold nothing of any label, so they are built once for all folds.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from kimbal_dsl.graph.network import Sparse
from kimbal_dsl.graph.sparse_ops import multiply
from kimbal_dsl.methods.graphs.graph import Graph, Labelling
from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.preprocessing.preprocessor import trusting_sklearn
from kimbal_dsl.table import Column

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BINS = 8
_BORROWED = 20
_FLAGS_THAT_ARE_WORDS = 20


@dataclass(frozen=True, eq=False)
class Content:
    """`counts` has a column for each of `terms`: a word, a category, or a range of a numeric column.

    The ranges come after the first `plain` terms, and `numbers` holds their columns again, standardised.
    """

    counts: Sparse
    terms: tuple[str, ...]
    plain: int
    numbers: np.ndarray

    @cached_property
    def presence(self) -> Sparse:
        return Sparse(
            self.counts.starts, self.counts.columns, np.ones_like(self.counts.values), self.counts.width
        )

    @cached_property
    def weighted(self) -> "csr_array":
        """TF-IDF rows of length 1, then the numbers, scaled to weigh about as much."""
        from scipy import sparse

        rows = self.counts.matrix.astype(np.float64)
        spread = np.bincount(rows.indices, minlength=rows.shape[1])
        rows.data = np.log1p(rows.data) * (1 + np.log((1 + rows.shape[0]) / (1 + spread)))[rows.indices]
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(1)), np.diff(rows.indptr))
        if not self.numbers.size:
            return rows
        return sparse.hstack([rows, sparse.csr_array(self.numbers / np.sqrt(self.numbers.shape[1]))], "csr")


def content_of(graph: Graph) -> Content:
    if "content" not in graph.network.derived:
        graph.network.derived["content"] = _build(graph)
    return graph.network.derived["content"]


def _build(graph: Graph) -> Content:
    network, X, columns = graph.network, graph.nodes.X, graph.nodes.schema.columns
    if not columns:
        return Content(network.words, network.vocabulary, len(network.vocabulary), X)
    from scipy import sparse

    numeric = ~graph.nodes.schema.categorical
    flags = numeric & ((X == 0) | (X == 1) | np.isnan(X)).all(0)
    # Many columns of 0 and 1 are a bag of words, in which an absence says little.
    as_words = flags if flags.sum() >= _FLAGS_THAT_ARE_WORDS else np.zeros_like(flags)
    terms = [*network.vocabulary, *(columns[at].name for at in np.flatnonzero(as_words))]
    parts = [network.words.matrix, sparse.csr_array((X == 1)[:, as_words], dtype=np.float32)]
    measured, ranges = numeric & ~flags, 0
    for at in (*np.flatnonzero(~as_words & ~measured), *np.flatnonzero(measured)):
        cells = X[:, at].copy()
        present = ~np.isnan(cells)
        codes, names = _levels(cells[present], columns[at])
        starts = np.append(0, np.cumsum(present)).astype(np.int32)
        parts.append(
            Sparse(starts, codes.astype(np.int32), np.ones(len(codes), np.float32), len(names)).matrix
        )
        terms += names
        ranges += len(names) if measured[at] else 0
    return Content(
        Sparse.of(sparse.hstack(parts, "csr")),
        tuple(terms),
        len(terms) - ranges,
        _standardised(X[:, measured]),
    )


def _levels(cells: np.ndarray, column: Column) -> tuple[np.ndarray, list[str]]:
    """Each cell's category, value or quantile range, and their names."""
    if column.categories is not None:
        return cells, [f"{column.name} = {category}" for category in column.categories]
    ordered = np.sort(cells)
    if len(values := np.unique(ordered)) <= _BINS:
        return np.searchsorted(values, cells), [f"{column.name} = {value:g}" for value in values]
    cuts = np.unique(ordered[np.arange(1, _BINS) * len(cells) // _BINS])
    between = (f"{low:.4g} < {column.name} <= {high:.4g}" for low, high in pairwise(cuts))
    return np.searchsorted(cuts, cells), [
        f"{column.name} <= {cuts[0]:.4g}",
        *between,
        f"{column.name} > {cuts[-1]:.4g}",
    ]


def _standardised(numbers: np.ndarray) -> np.ndarray:
    """In place. An empty cell takes the mean, and an outlier counts as four deviations at most."""
    for cells in numbers.T:
        present = ~np.isnan(cells)
        if present.any():
            cells /= np.abs(cells[present]).max() or 1
            cells[:] = (cells - cells[present].mean()) / (cells[present].std() or 1)
    return np.nan_to_num(numbers, copy=False).clip(-4, 4, out=numbers)


def log_prior(graph: Graph) -> np.ndarray:
    """A class with no known node can never be predicted."""
    return np.log(graph.prior, out=np.full(graph.classes, -np.inf), where=graph.prior > 0)


def bayes(
    graph: Graph, alpha: float = 1.0, *, tempered: bool = False, guesses: np.ndarray | None = None
) -> Labelling:
    """Naive Bayes: multinomial for words and categories, and Gaussian for numbers.

    `tempered` takes only the presence of terms, and divides by the root of their number so as to be less
    sure. With `guesses` at the unknown nodes' classes, it learns from those nodes too.
    """
    content = content_of(graph)
    counts = content.presence if tempered else content.counts
    rows = graph.known if guesses is None else slice(None)
    shares = np.eye(graph.classes)[graph.y[rows]] if guesses is None else graph.beliefs(guesses)
    totals = (counts.matrix[rows].T @ shares)[: content.plain] + alpha
    logs = np.zeros((counts.width, graph.classes))
    logs[: content.plain] = np.log(totals / totals.sum(0))
    scores = multiply(counts, logs, graph.unknown)
    scores += log_prior(graph) if guesses is None else np.log(shares.mean(0) + 1e-12)
    if content.numbers.size:
        scores += _gaussian_logs(content.numbers[rows], shares, content.numbers[graph.unknown])
    if tempered:
        scores /= np.sqrt(np.maximum(np.diff(counts.starts)[graph.unknown], 1))[:, None]
    return Labelling.of(graph, softmax(scores), uses_content=True)


def _gaussian_logs(seen: np.ndarray, shares: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """A class of few nodes borrows most of its variance from the other classes."""
    sizes = shares.sum(0)
    means = seen.T @ shares / np.maximum(sizes, 1e-12)
    squares = np.maximum((seen**2).T @ shares - means**2 * sizes, 0)
    pooled = (squares.sum(1, keepdims=True) + 1) / (len(seen) + 1)
    variances = (squares + _BORROWED * pooled) / (sizes + _BORROWED)
    constant = (means**2 / variances + np.log(variances)).sum(0)
    return asked @ (means / variances) - (asked**2 @ (1 / variances) + constant) / 2


def logistic_weights(
    features: "np.ndarray | csr_array", y: np.ndarray, classes: int, c: float, balance: bool
) -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's logistic regression, as weights and an intercept for every class of the schema."""
    from sklearn.linear_model import LogisticRegression

    present = np.unique(y)
    weights, intercept = np.zeros((features.shape[1], classes)), np.full(classes, -np.inf)
    intercept[present] = 0
    if len(present) > 1:
        with trusting_sklearn():
            fitted = LogisticRegression(C=c, class_weight="balanced" if balance else None).fit(features, y)
        scored = present[-len(fitted.coef_) :]  # Of two classes, it scores only the second.
        weights[:, scored], intercept[scored] = fitted.coef_.T, fitted.intercept_
    return weights, intercept
