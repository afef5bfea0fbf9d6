"""Cross-validated boosting with LightGBM: each member stops early on its own fold, and all are averaged."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.gradient_boosting.conversion import ParsedTree, convert_trees, parse_trees
from kimbal_dsl.methods.gradient_boosting.predictor import RegressionTrees
from kimbal_dsl.methods.gradient_boosting.sampling import inclusion_probabilities
from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.model_selection import sample_rows, stratified_fold_ids
from kimbal_dsl.table import Table

_PARAMETERS = {
    "verbosity": -1,
    # Parallelism lives in the executors, and one thread gives the same trees on every run.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "max_bin": 63,
    "min_data_in_leaf": 4,
    "lambda_l2": 1.0,
    "feature_fraction": 0.5,
    "feature_pre_filter": False,
    # Up to so many categories are split off one at a time, which overfits less than choosing a set.
    "max_cat_to_onehot": 64,
    "cat_smooth": 20,
}
# Each member's leaves, and whether its thresholds are drawn at random, which smooths the average.
_MEMBERS = ((4, False), (16, False), (4, True), (16, True))
_LEARNING_RATE = 0.1
_LONG_STEP = 0.2
# A random threshold gains less than the best one, so its trees take steps this much longer.
_RANDOM_STEP = 2
# Rows that all members see together. A longer table has fewer members, and takes steps twice as long.
_ROW_BUDGET = 400_000
# A longer table has more folds, and so keeps back a smaller share.
_MAX_VALIDATION_ROWS = 25_000
_MAX_ROUNDS = 1000
_MAX_LEAVES = 256
# The loss on held-back rows costs nearly a quarter of a round, and changes slowly.
_ROUNDS_PER_CHECK = 3
# A member stops after so many rounds without a better loss, and a tenth of the rounds so far.
_PATIENCE = 15
# A loss is better only by this share of the first one, so that separable classes do not use every round.
_TOLERANCE = 1e-4
# With fewer rows outside the commonest class, larger trees cannot prove better.
_MIN_RARE_ROWS_TO_GROW = 200
# Larger trees must lower the loss by so many standard errors.
_GROWTH_Z = 2.0
# On a long table, trees of this size that still gain after so many rounds may give way to larger ones.
_TRIAL_LEAVES = 16
_TRIAL_ROUNDS = 120
# Importance, the sizes of leaves and the spread of scores are measured on about this many training rows.
_TYPICAL_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Member:
    """A booster cut back to `rounds`, and the `rows` of the `table` that were kept from it.

    `validation` has those that stopped it, as positions in the trainer's sample.
    """

    booster: Any
    rounds: int
    table: Table
    rows: np.ndarray
    validation: np.ndarray
    is_sampled: bool

    @cached_property
    def trees(self) -> list[list[ParsedTree]]:
        """The trees of each score."""
        trees, n_scores = parse_trees(self.booster, self.rounds), self.booster.num_model_per_iteration()
        if self.is_sampled:  # Its counts overstate risky rows, so they only break ties among typical ones.
            leaves = self.booster.predict(
                typical_rows(self.table), num_iteration=self.rounds, pred_leaf=True, num_threads=1
            )
            # Some releases of LightGBM give a lone tree's leaves as a flat array.
            for tree, reached in zip(trees, leaves.reshape(-1, len(trees)).T, strict=True):
                counts = np.bincount(reached, minlength=len(tree["leaf_value"]))
                tree["leaf_count"] = counts + tree["leaf_count"] / len(self.table)
        return [trees[score::n_scores] for score in range(n_scores)]

    @cached_property
    def _ensembles(self) -> list[RegressionTrees]:
        return [convert_trees(trees, 1.0, self.table.schema) for trees in self.trees]

    def scores(self, X: np.ndarray) -> np.ndarray:
        """Rows × classes. Of two classes, the first scores 0."""
        scores = [trees.scores(X) for trees in self._ensembles]
        return np.column_stack(scores if scores[1:] else [np.zeros(len(X)), *scores])


def typical_rows(table: Table) -> np.ndarray:
    """The cells of a random sample."""
    return table.X[sample_rows(len(table), _TYPICAL_ROWS)]


def fold_count(table: Table) -> int:
    """How many folds the rows are split into. Each member keeps one back."""
    return max(len(_MEMBERS), len(table) // _MAX_VALIDATION_ROWS)


def fit_members(
    table: Table,
    monotone: np.ndarray,
    leaves: int | None,
    rng: np.random.Generator,
    fold_ids: np.ndarray | None = None,
) -> list[Member]:
    """The ensemble. `monotone` is 1, -1 or 0 for each column; `leaves=None` finds the size of the trees.

    Two classes have one tree a round, for the later class. More have one for each class that has rows.
    `fold_ids` gives each row one of `fold_count` folds; else they are drawn at random.
    """
    trainer = _Trainer(table, monotone, rng, fold_ids)
    n_members = min(max(_ROW_BUDGET // len(table), 1), len(_MEMBERS))
    settings = [(leaves or size, is_random) for size, is_random in _MEMBERS]
    if n_members == 1:
        settings = settings[1:]
    may_grow = leaves is None and len(table) - table.class_counts.max() >= _MIN_RARE_ROWS_TO_GROW
    first = None
    if may_grow and n_members < len(_MEMBERS):
        trial = trainer.fit(0, _TRIAL_LEAVES, False, _LONG_STEP, _TRIAL_ROUNDS)
        if trial.rounds > _TRIAL_ROUNDS and trainer.is_better(large := _large_member(trainer), trial):
            return [large]
        if n_members == 1 and trial.booster.current_iteration() < _TRIAL_ROUNDS:
            first = trial
    first = first or trainer.fit(0, *settings[0])
    while may_grow and (size := 4 * settings[0][0]) <= _MAX_LEAVES:
        if not trainer.is_better(larger := trainer.fit(0, size, False), first):
            break
        first, settings = larger, [(size, False)] * n_members
    return [first, *(trainer.fit(fold, *settings[fold]) for fold in range(1, n_members))]


def _large_member(trainer: "_Trainer") -> Member:
    """A member that stands alone. The largest trees are tried only if its own use up their rounds."""
    member = trainer.fit(0, 4 * _TRIAL_LEAVES, False, _LONG_STEP)
    if member.rounds < _MAX_ROUNDS:
        return member
    largest = trainer.fit(0, _MAX_LEAVES, False, _LONG_STEP)
    return largest if trainer.is_better(largest, member) else member


def out_of_fold_scores(members: list[Member], X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Rows × classes: the scores of `X[rows]`, each from the member that kept it back, or NaN.

    One member's scores spread further than their average does, so they are narrowed to match it on a sample.
    """
    sample = X[:: max(len(X) // _TYPICAL_ROWS, 1)]
    own = np.array([member.scores(sample) for member in members])
    scores = np.full((len(rows), own.shape[2]), np.nan)
    for member, on_sample in zip(members, own, strict=True):
        ratio = np.sqrt((own.mean(0).var(0).sum() + 1e-12) / (on_sample.var(0).sum() + 1e-12))
        if (is_kept := np.isin(rows, member.rows)).any():
            scores[is_kept] = own.mean((0, 1)) + ratio * (member.scores(X[rows[is_kept]]) - on_sample.mean(0))
    return scores


def _import_lightgbm() -> ModuleType:
    try:
        import lightgbm
    except (ImportError, OSError) as error:
        raise KimbalError(
            f"LightGBM does not load ({error})",
            "install its OpenMP library: `brew install libomp` on macOS, `apt install libgomp1` on Debian",
        ) from None
    return lightgbm


class _Trainer:
    """Fits members on one binned copy of the table, or of a weighted sample of its rows."""

    def __init__(
        self, table: Table, monotone: np.ndarray, rng: np.random.Generator, fold_ids: np.ndarray | None
    ) -> None:
        self._lightgbm, self._seed = _import_lightgbm(), int(rng.integers(2**30))
        folds = _parents_folds(table, fold_count(table), rng) if fold_ids is None else fold_ids[:, None]
        inclusion = inclusion_probabilities(table, self._lightgbm, _PARAMETERS | {"seed": self._seed})
        rows = np.flatnonzero(rng.random(len(table)) < inclusion)
        self._X = table.X if len(rows) == len(table) else table.X.take(rows, 0)
        self._table, self._folds, self._table_folds = table, folds[rows], folds[:, 0]
        present, self._y = np.unique(table.y[rows], return_inverse=True)
        self._weight = ((1 if table.weight is None else table.weight / table.weight.mean()) / inclusion)[rows]
        objective: dict[str, Any] = {"objective": "binary"}
        if len(present) > 2:
            objective = {"objective": "multiclass", "num_class": len(present)}
        step = _LONG_STEP if 2 * len(table) > _ROW_BUDGET else _LEARNING_RATE
        self._parameters = _PARAMETERS | objective | {"learning_rate": step}
        if monotone.any():
            self._parameters["monotone_constraints"] = monotone.tolist()
        self._data = self._lightgbm.Dataset(
            self._X,
            self._y,
            weight=None if (self._weight == 1).all() else self._weight,
            categorical_feature=np.flatnonzero(table.schema.categorical).tolist(),
            params=self._parameters,
        ).construct()

    def fit(
        self,
        fold: int,
        leaves: int,
        is_random: bool,
        step: float | None = None,
        max_rounds: int = _MAX_ROUNDS,
    ) -> Member:
        """One member, stopped early on this fold."""
        in_fold = self._folds == fold
        validation, training = np.flatnonzero(in_fold[:, 0]), np.flatnonzero(~in_fold.any(1))
        kept_back = np.flatnonzero(self._table_folds == fold)
        if not len(validation) or not len(training):
            validation = training = np.arange(len(self._y))
            kept_back = np.arange(len(self._table_folds))
        step = step or self._parameters["learning_rate"] * (_RANDOM_STEP if is_random else 1)
        own = {
            "num_leaves": leaves,
            "extra_trees": is_random,
            "learning_rate": step,
            "seed": self._seed + fold,
        }
        booster = self._lightgbm.Booster(self._parameters | own, self._data.subset(training))
        booster.add_valid(self._data.subset(validation), "validation")
        booster.update()
        best_loss, rounds = booster.eval_valid()[0][2], 1
        least_gain = _TOLERANCE * best_loss
        for done in range(2, max_rounds + 1):
            raise_if_cancelled()
            booster.update()
            if done % _ROUNDS_PER_CHECK:
                continue
            if (loss := booster.eval_valid()[0][2]) < best_loss - least_gain:
                best_loss, rounds = loss, done
            elif done - rounds > _PATIENCE + done // 10:
                break
        # The average of several members bears a few more rounds than one alone.
        rounds += rounds // 10
        is_sampled = len(self._y) < len(self._table_folds)
        return Member(booster.free_dataset(), rounds, self._table, kept_back, validation, is_sampled)

    def is_better(self, member: Member, other: Member) -> bool:
        """A paired test of log loss on the rows that both kept back."""
        X, y, weight = (array[member.validation] for array in (self._X, self._y, self._weight))
        ours, theirs = (np.log(softmax(m.scores(X))[np.arange(len(y)), y] + 1e-300) for m in (member, other))
        gains = weight * (ours - theirs)
        return bool(gains.mean() > _GROWTH_Z * gains.std() / np.sqrt(len(gains)))


def _parents_folds(table: Table, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Rows × 2: the stratified folds of each row's two parents, or -1. A real row is its own first parent.

    A copy or a synthetic row must not be trained on while its parent decides when to stop.
    """
    first, second = table.origin[:, 1].astype(np.int64), table.origin[:, 2]
    is_unknown = first < 0
    first[is_unknown] = table.origin[:, 1:].max() + 1 + np.arange(np.count_nonzero(is_unknown))
    parents, examples = np.unique(first, return_index=True)
    fold_of = np.full(max(parents[-1], second.max()) + 2, -1)
    fold_of[parents] = stratified_fold_ids(table.y[examples], n_folds, rng)
    return np.column_stack([fold_of[first], fold_of[second]])
