"""Ensemble noise filters (EF, INFFC), in which a tree, nearest neighbours and logistic regression vote."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.params import Choice, Count
from kimbal_dsl.methods.classifiers.logistic import logistic
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model_selection import stratified_fold_ids
from kimbal_dsl.methods.neighbors.nearest import NeighborCache
from kimbal_dsl.methods.neighbors.points import MetricSpace
from kimbal_dsl.methods.resampling.filtering import (
    drop_rows,
    filter_in_rounds,
    keep_classes_nonempty,
    majority_vote,
)
from kimbal_dsl.methods.trees.grower import TreeGrower
from kimbal_dsl.table import Table

# The k of the nearest-neighbours voter, and that of INFFC's noise score (Sáez et al. 2016).
_VOTING_NEIGHBORS = 3
_SCORING_NEIGHBORS = 5
# Logistic regression fits a sample of this size and predicts in blocks of it, to bound time and memory.
_MAX_LOGISTIC_ROWS = 20_000
# How many of the three classifiers must get a row wrong.
_MAJORITY = 2
_CONSENSUS = 3


@method("resample", example="resample ef(vote=consensus)")
def ef(
    table: Table,
    context: Context,
    *,
    parts: Annotated[int, Count("How many folds the rows are split into", least=2, most=100)] = 5,
    vote: Annotated[
        str, Choice("Whether most classifiers or all must get a row wrong", ("majority", "consensus"))
    ] = "majority",
) -> Table:
    """Remove the rows that three classifiers get wrong in cross-validation (Brodley and Friedl 1999).

    Alone it takes much of a rare class for noise, so put it after an oversampler or use `ksi(filter=ef)`.

    Our choices: the classifiers are a pruned C4.5 tree, 3 nearest neighbours, and logistic regression on at
    most 20,000 of the rows. No class is emptied.
    """
    return drop_rows(table, ef_noise_mask(table, context, parts, vote), context)


@method("resample")
def inffc(table: Table, context: Context) -> Table:
    """Remove, in rounds, the rows that three classifiers and their own neighbourhood mark as noise.

    In each round the classifiers of `ef` vote, learn again without the rows that two got wrong, and name
    the suspects. A suspect goes if its 5 neighbours, each weighted by how clean it looks, speak against it
    (Sáez et al. 2016). It stops as `ipf` does, and like `ef` it belongs after an oversampler.

    Our choices: a row is never its own neighbour, and no class is emptied.
    """
    return drop_rows(table, inffc_noise_mask(table, context), context)


def ef_noise_mask(table: Table, context: Context, parts: int = 5, vote: str = "majority") -> np.ndarray:
    """The mask of the rows that the ensemble filter removes."""
    noisy = np.zeros(len(table), np.bool_)
    if len(table) <= 2 * _VOTING_NEIGHBORS:
        return noisy
    ensemble = _FilterEnsemble(table, context)
    fold_ids = stratified_fold_ids(table.y, parts, context.rng)
    min_errors = _CONSENSUS if vote == "consensus" else _MAJORITY
    for fold in range(min(parts, len(table))):
        raise_if_cancelled()
        test = np.flatnonzero(fold_ids == fold)
        noisy[test] = ensemble.misclassifies(fold_ids != fold, test, min_errors)
    return keep_classes_nonempty(table, np.arange(len(table)), noisy, context)


def inffc_noise_mask(table: Table, context: Context) -> np.ndarray:
    """The mask of the rows that INFFC removes."""
    ensemble = _FilterEnsemble(table, context)
    previous_size = -1

    def find_noise(rows: np.ndarray) -> np.ndarray:
        """One round: the mask over `rows` of the suspects whose noise score is above 0."""
        nonlocal previous_size
        # A round that removed nothing would only repeat itself.
        if len(rows) <= _SCORING_NEIGHBORS or len(rows) == previous_size:
            return np.zeros(len(rows), np.bool_)
        previous_size = len(rows)
        remaining, suspect = np.zeros((2, len(table)), np.bool_)
        remaining[rows] = True
        suspect[rows] = ensemble.misclassifies(remaining, rows, _MAJORITY)
        if suspect.any() and len(rows) - suspect.sum() > _VOTING_NEIGHBORS:
            suspect[rows] = ensemble.misclassifies(remaining & ~suspect, rows, _MAJORITY)
        neighbors = np.zeros((len(table), _SCORING_NEIGHBORS), np.int64)
        queries = np.flatnonzero(suspect)
        for _ in range(2):  # A score reads the neighbours of a suspect, and theirs.
            neighbors[queries] = ensemble.neighbor_lists.kneighbors_in_subset(
                remaining, queries, _SCORING_NEIGHBORS
            )
            queries = np.unique(neighbors[queries])
        return (noise_scores(table.y, neighbors, suspect) > 0).take(rows)

    return filter_in_rounds(table, find_noise, context)


def noise_scores(y: np.ndarray, neighbors: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """INFFC's noise score for each row of the mask `suspect`, and 0 for the rest. `neighbors` is rows × k."""
    k, suspect_neighbors = neighbors.shape[1], neighbors[suspect]
    confidence = 1 / np.sqrt(1 + np.bincount(suspect_neighbors.ravel(), minlength=len(y)) ** 2)
    cleanness = (k + np.where(suspect, 1, -1) * (suspect.take(neighbors).sum(1) - k)) / (2 * k)
    disagreement = np.where(y.take(suspect_neighbors) != y[suspect][:, None], 1, -1)
    scores = np.zeros(len(y))
    scores[suspect] = ((cleanness * confidence).take(suspect_neighbors) * disagreement).mean(1)
    return scores


class _FilterEnsemble:
    """The three classifiers, which can be fitted to any of a table's rows with no new sort or search."""

    def __init__(self, table: Table, context: Context) -> None:
        space = MetricSpace(table)
        self._table, self._scaled = table, replace(table, X=space.scaled())
        self._grower, self._shuffled_rows = TreeGrower(table), context.rng.permutation(len(table))
        self.neighbor_lists = NeighborCache(space.points(), 2 * _SCORING_NEIGHBORS)

    def misclassifies(self, train_mask: np.ndarray, rows: np.ndarray, min_errors: int) -> np.ndarray:
        """Whether at least `min_errors` classifiers, fitted to `train_mask`, get each of `rows` wrong."""
        y = self._table.y
        tree = self._grower.grow([train_mask], pruned=True)
        tree_labels = tree.counts.argmax(1).take(tree.leaf_indices(self._table.X.take(rows, 0))[0])
        errors = (np.stack([tree_labels, self._predict_logistic(train_mask, rows)]) != y.take(rows)).sum(0)
        undecided = errors == min_errors - 1  # The neighbours cost most, so they vote only where it decides.
        votes = y.take(
            self.neighbor_lists.kneighbors_in_subset(train_mask, rows[undecided], _VOTING_NEIGHBORS)
        )
        errors[undecided] += majority_vote(votes) != y.take(rows[undecided])
        return errors >= min_errors

    def _predict_logistic(self, train_mask: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The labels of `rows`, by logistic regression on a random sample of the training rows."""
        train = self._shuffled_rows[train_mask.take(self._shuffled_rows)]
        sample = self._scaled.take(train[:_MAX_LOGISTIC_ROWS])
        if np.count_nonzero(sample.class_counts) < 2 or np.isnan(sample.X).all():
            return np.full(len(rows), sample.class_counts.argmax())
        model = logistic(sample, Context())
        blocks = np.array_split(rows, 1 + len(rows) // _MAX_LOGISTIC_ROWS)
        return np.concatenate([model.predict(self._scaled.X.take(block, 0)).labels for block in blocks])
