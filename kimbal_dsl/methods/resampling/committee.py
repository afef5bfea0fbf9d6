"""Filters in which a tree, the nearest neighbours and logistic regression vote."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Choice, Count
from kimbal_dsl.methods.classifiers.logistic import logistic
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.nearest import NeighbourLists
from kimbal_dsl.methods.neighbors.points import Space
from kimbal_dsl.methods.resampling.filtering import (
    commonest,
    dealt,
    filter_in_rounds,
    sparing_classes,
    without,
)
from kimbal_dsl.methods.trees.grower import Grower
from kimbal_dsl.table import Table

_VOTING_NEIGHBOURS, _SCORING_NEIGHBOURS = 3, 5
_MOST_LOGISTIC_ROWS = 20_000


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
    return without(table, ef_noise(table, context, parts, vote), context)


@method("resample")
def inffc(table: Table, context: Context) -> Table:
    """Remove, in rounds, the rows that three classifiers and their own neighbourhood mark as noise.

    In each round the classifiers of `ef` vote, learn again without the rows that two got wrong, and name
    the suspects. A suspect goes if its 5 neighbours, each weighted by how clean it looks, speak against it
    (Sáez et al. 2016). It stops as `ipf` does, and like `ef` it belongs after an oversampler.

    Our choices: a row is never its own neighbour, and no class is emptied.
    """
    return without(table, inffc_noise(table, context), context)


def ef_noise(table: Table, context: Context, parts: int = 5, vote: str = "majority") -> np.ndarray:
    """The mask of the rows that the ensemble filter removes."""
    rows, noisy = np.arange(len(table)), np.zeros(len(table), np.bool_)
    if len(table) <= 2 * _VOTING_NEIGHBOURS:
        return noisy
    committee, part = _Committee(table, context), dealt(table, rows, parts, context)
    for held in range(min(parts, len(table))):
        judged = np.flatnonzero(part == held)
        noisy[judged] = committee.outvotes(part != held, judged, 3 if vote == "consensus" else 2)
    return sparing_classes(table, rows, noisy, context)


def inffc_noise(table: Table, context: Context) -> np.ndarray:
    """The mask of the rows that INFFC removes."""
    committee = _Committee(table, context)
    settled = -1

    def noisy(rows: np.ndarray) -> np.ndarray:
        nonlocal settled
        # A round that removed nothing would only repeat itself.
        if len(rows) <= _SCORING_NEIGHBOURS or len(rows) == settled:
            return np.zeros(len(rows), np.bool_)
        settled = len(rows)
        remaining, suspect = np.zeros((2, len(table)), np.bool_)
        remaining[rows] = True
        suspect[rows] = committee.outvotes(remaining, rows, 2)
        if suspect.any() and len(rows) - suspect.sum() > _VOTING_NEIGHBOURS:
            suspect[rows] = committee.outvotes(remaining & ~suspect, rows, 2)
        near = np.zeros((len(table), _SCORING_NEIGHBOURS), np.int64)
        asked = np.flatnonzero(suspect)
        for _ in range(2):  # A score reads the neighbours of a suspect, and theirs.
            near[asked] = committee.neighbours.among(remaining, asked, _SCORING_NEIGHBOURS)
            asked = np.unique(near[asked])
        return (noise_scores(table.y, near, suspect) > 0).take(rows)

    return filter_in_rounds(table, noisy, context)


def noise_scores(y: np.ndarray, near: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """INFFC's score for each suspect, from its neighbours `near`; 0 for the other rows."""
    k, around = near.shape[1], near[suspect]
    confidence = 1 / np.sqrt(1 + np.bincount(around.ravel(), minlength=len(y)) ** 2)
    clean = (k + np.where(suspect, 1, -1) * (suspect.take(near).sum(1) - k)) / (2 * k)
    differs = np.where(y.take(around) != y[suspect][:, None], 1, -1)
    scores = np.zeros(len(y))
    scores[suspect] = ((clean * confidence).take(around) * differs).mean(1)
    return scores


class _Committee:
    """The three classifiers, which can learn from any of a table's rows without sorting or searching anew."""

    def __init__(self, table: Table, context: Context) -> None:
        space = Space(table)
        self._table, self._scaled = table, replace(table, X=space.scaled())
        self._grower, self._drawn = Grower(table), context.rng.permutation(len(table))
        self.neighbours = NeighbourLists(space.points(), 2 * _SCORING_NEIGHBOURS)

    def outvotes(self, training: np.ndarray, rows: np.ndarray, needed: int) -> np.ndarray:
        """Whether `needed` classifiers get each of `rows` wrong, having learnt from the mask `training`."""
        y = self._table.y
        tree = self._grower.grow([training], pruned=True)
        by_tree = tree.counts.argmax(1).take(tree.leaves(self._table.X.take(rows, 0))[0])
        errors = (np.stack([by_tree, self._by_logistic(training, rows)]) != y.take(rows)).sum(0)
        open_ = errors == needed - 1  # The neighbours cost most, so they vote only where it decides.
        votes = y.take(self.neighbours.among(training, rows[open_], _VOTING_NEIGHBOURS))
        errors[open_] += commonest(votes) != y.take(rows[open_])
        return errors >= needed

    def _by_logistic(self, training: np.ndarray, rows: np.ndarray) -> np.ndarray:
        sample = self._scaled.take(self._drawn[training.take(self._drawn)][:_MOST_LOGISTIC_ROWS])
        if np.count_nonzero(sample.class_counts) < 2 or np.isnan(sample.X).all():
            return np.full(len(rows), sample.class_counts.argmax())
        model = logistic(sample, Context())
        blocks = np.array_split(rows, 1 + len(rows) // _MOST_LOGISTIC_ROWS)
        return np.concatenate([model.predict(self._scaled.X.take(block, 0)).labels for block in blocks])
