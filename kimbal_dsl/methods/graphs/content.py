"""Nodes' content as sparse features, and naive Bayes on them.

The features hold nothing of any label, so they are built once for all folds.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from kimbal_dsl.graph.network import CSRMatrix
from kimbal_dsl.graph.sparse_ops import csr_matmul
from kimbal_dsl.methods.graphs.graph import Graph, Labeling
from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.preprocessing.cut_points import quantile_positions
from kimbal_dsl.rules.conditions import BETWEEN, condition_text, value_text
from kimbal_dsl.table import Column

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A numeric column becomes this many quantile bins, or one term for each value if it has no more.
_N_BINS = 8
# In Gaussian naive Bayes, the variance pooled over all classes counts as this many nodes of each class.
_POOLED_VARIANCE_WEIGHT = 20
# So many columns of 0 and 1 are a bag of words, in which an absence says little.
_MIN_BAG_OF_WORDS_COLUMNS = 20
# An outlier counts as this many standard deviations at most.
_MAX_Z_SCORE = 4


@dataclass(frozen=True, eq=False)
class ContentFeatures:
    """A document-term matrix: `counts` is nodes × `terms`, each a word, a category or a bin of a number.

    The bins come after the first `n_discrete` terms, and `numbers` holds their columns again, standardised.
    """

    counts: CSRMatrix
    terms: tuple[str, ...]
    n_discrete: int
    numbers: np.ndarray

    @cached_property
    def binary_counts(self) -> CSRMatrix:
        """`counts`, binarised."""
        return CSRMatrix(
            self.counts.starts, self.counts.columns, np.ones_like(self.counts.values), self.counts.width
        )

    @cached_property
    def tfidf(self) -> "csr_array":
        """TF-IDF rows of length 1, then the numbers, scaled to weigh about as much."""
        from scipy import sparse

        rows = self.counts.matrix.astype(np.float64)
        document_frequency = np.bincount(rows.indices, minlength=rows.shape[1])
        idf = 1 + np.log((1 + rows.shape[0]) / (1 + document_frequency))
        rows.data = np.log1p(rows.data) * idf[rows.indices]
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(1)), np.diff(rows.indptr))
        if not self.numbers.size:
            return rows
        return sparse.hstack([rows, sparse.csr_array(self.numbers / np.sqrt(self.numbers.shape[1]))], "csr")


def get_content_features(graph: Graph) -> ContentFeatures:
    """The graph's content features, which are cached on its network."""
    if "content" not in graph.network.cache:
        graph.network.cache["content"] = _vectorize(graph)
    return graph.network.cache["content"]


def _vectorize(graph: Graph) -> ContentFeatures:
    """Build the features. Terms run: words, bag-of-words columns, categories and flags, bins of numbers."""
    network, X, columns = graph.network, graph.nodes.X, graph.nodes.schema.columns
    if not columns:
        return ContentFeatures(network.words, network.vocabulary, len(network.vocabulary), X)
    from scipy import sparse

    numeric = ~graph.nodes.schema.categorical
    ordinal = np.array([column.order is not None for column in columns])
    binary = numeric & ~ordinal & ((X == 0) | (X == 1) | np.isnan(X)).all(0)
    as_words = binary if binary.sum() >= _MIN_BAG_OF_WORDS_COLUMNS else np.zeros_like(binary)
    terms = [*network.vocabulary, *(columns[index].name for index in np.flatnonzero(as_words))]
    blocks = [network.words.matrix, sparse.csr_array((X == 1)[:, as_words], dtype=np.float32)]
    continuous, n_bin_terms = numeric & ~binary, 0
    for index in (*np.flatnonzero(~as_words & ~continuous), *np.flatnonzero(continuous)):
        cells = X[:, index].copy()
        present = ~np.isnan(cells)
        codes, names = _discretize(cells[present], columns[index])
        starts = np.append(0, np.cumsum(present)).astype(np.int32)
        blocks.append(
            CSRMatrix(starts, codes.astype(np.int32), np.ones(len(codes), np.float32), len(names)).matrix
        )
        terms += names
        n_bin_terms += len(names) if continuous[index] else 0
    return ContentFeatures(
        CSRMatrix.of(sparse.hstack(blocks, "csr")),
        tuple(terms),
        len(terms) - n_bin_terms,
        _standardize(X[:, continuous]),
    )


def _discretize(cells: np.ndarray, column: Column) -> tuple[np.ndarray, list[str]]:
    """Each cell's category, value or quantile bin as a number from 0, and the names of those terms."""
    if column.categories is not None:
        return cells, [f"{column.name} = {category}" for category in column.categories]
    sorted_cells = np.sort(cells)
    if len(values := np.unique(sorted_cells)) <= _N_BINS:
        texts = (value_text(column, value) if column.order else f"{value:g}" for value in values)
        return np.searchsorted(values, cells), [f"{column.name} = {text}" for text in texts]
    cuts = sorted_cells[np.array(quantile_positions(sorted_cells, _N_BINS, "higher")) - 1]
    if column.order:
        bins = pairwise([-np.inf, *cuts, np.inf])
        return np.searchsorted(cuts, cells), [condition_text(column, BETWEEN, *edges) for edges in bins]
    between = (f"{low:.4g} < {column.name} <= {high:.4g}" for low, high in pairwise(cuts))
    return np.searchsorted(cuts, cells), [
        f"{column.name} <= {cuts[0]:.4g}",
        *between,
        f"{column.name} > {cuts[-1]:.4g}",
    ]


def _standardize(numbers: np.ndarray) -> np.ndarray:
    """Clipped z-scores, in place. An empty cell takes the mean."""
    for cells in numbers.T:
        present = ~np.isnan(cells)
        if present.any():
            cells /= np.abs(cells[present]).max() or 1
            cells[:] = (cells - cells[present].mean()) / (cells[present].std() or 1)
    return np.nan_to_num(numbers, copy=False).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE, out=numbers)


def log_prior(graph: Graph) -> np.ndarray:
    """The log of each class's share of the known nodes; -inf for a class with none."""
    return np.log(graph.prior, out=np.full(graph.n_classes, -np.inf), where=graph.prior > 0)


def content_naive_bayes(
    graph: Graph, alpha: float = 1.0, *, tempered: bool = False, soft_labels: np.ndarray | None = None
) -> Labeling:
    """Naive Bayes: multinomial for words and categories, and Gaussian for numbers.

    `tempered` takes only the presence of terms, and divides by the root of their number so as to be less
    sure. With `soft_labels` for the unknown nodes (nodes × classes), it learns from those too, as in EM.
    """
    content = get_content_features(graph)
    counts = content.binary_counts if tempered else content.counts
    rows = graph.known if soft_labels is None else slice(None)
    memberships = (
        np.eye(graph.n_classes)[graph.y[rows]]
        if soft_labels is None
        else graph.label_distributions(soft_labels)
    )
    term_counts = (counts.matrix[rows].T @ memberships)[: content.n_discrete] + alpha
    log_likelihoods = np.zeros((counts.width, graph.n_classes))
    log_likelihoods[: content.n_discrete] = np.log(term_counts / term_counts.sum(0))
    scores = csr_matmul(counts, log_likelihoods, graph.unknown)
    scores += log_prior(graph) if soft_labels is None else np.log(memberships.mean(0) + 1e-12)
    if content.numbers.size:
        scores += _gaussian_log_likelihoods(
            content.numbers[rows], memberships, content.numbers[graph.unknown]
        )
    if tempered:
        scores /= np.sqrt(np.maximum(np.diff(counts.starts)[graph.unknown], 1))[:, None]
    return Labeling.of(graph, softmax(scores), uses_content=True)


def _gaussian_log_likelihoods(train: np.ndarray, memberships: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Gaussian log likelihoods as test rows × classes, up to a constant. `memberships` is train × classes.

    Variances shrink towards the pooled one, so a class of few nodes takes most of its own from the others.
    """
    sizes = memberships.sum(0)
    means = train.T @ memberships / np.maximum(sizes, 1e-12)
    squares = np.maximum((train**2).T @ memberships - means**2 * sizes, 0)
    pooled = (squares.sum(1, keepdims=True) + 1) / (len(train) + 1)
    variances = (squares + _POOLED_VARIANCE_WEIGHT * pooled) / (sizes + _POOLED_VARIANCE_WEIGHT)
    constant = (means**2 / variances + np.log(variances)).sum(0)
    return test @ (means / variances) - (test**2 @ (1 / variances) + constant) / 2
