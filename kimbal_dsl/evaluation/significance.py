"""Significance tests between pipelines, on one data set or across several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

ALPHA = 0.05  # The significance level.
# Scores closer than this differ by rounding alone, and tie.
_TIE_TOLERANCE = 1e-9
# Scores are rounded to that tolerance before they are ranked.
_DECIMALS = 9


@dataclass(frozen=True)
class RankingEntry:
    """One entry of a ranking: a pipeline against the baseline. `p` is adjusted for multiple comparisons.

    Wins, ties and losses count folds on one data set, and data sets across several. `rank` comes from the
    statistic behind `p`, so it gives the direction of a significant difference.
    """

    label: str
    mean: float
    rank: float
    wins: int
    ties: int
    losses: int
    p: float | None


@dataclass(frozen=True)
class SignificanceResult:
    """The result of a significance test. Field names are part of the run folder's format.

    `standings` are in the order written. `overall_p` is Friedman's; `critical_difference` is Nemenyi's.
    """

    test: str
    baseline: str
    standings: tuple[RankingEntry, ...]
    sentence: str
    overall_p: float | None = None
    critical_difference: float | None = None


def _satterthwaite_p_value(mean: float, samples: Sequence[tuple[np.ndarray, float]]) -> float:
    """Two-sided t-test whose variance is a weighted sum of sample variances, on Satterthwaite's degrees.

    `samples` holds pairs of a sample and the weight of its variance.
    """
    from scipy.special import stdtr

    terms = [(weight * sample.var(ddof=1), len(sample) - 1) for sample, weight in samples if len(sample) > 1]
    variance = sum(term for term, _ in terms)
    if variance < _TIE_TOLERANCE**2:
        return 1.0 if abs(mean) < _TIE_TOLERANCE else 0.0
    degrees = variance**2 / sum(term**2 / term_degrees for term, term_degrees in terms)
    return float(2 * stdtr(degrees, -abs(mean) / np.sqrt(variance)))


def corrected_t_test(differences: np.ndarray, test_over_train: float) -> float:
    """Nadeau and Bengio's corrected resampled t-test, which allows for overlapping training sets; gives p."""
    return _satterthwaite_p_value(differences.mean(), [(differences, 1 / len(differences) + test_over_train)])


def runs_and_rows_t_test(
    by_run: np.ndarray, by_block: np.ndarray, training_share: float, inflation: float = 1.0
) -> float:
    """Paired t-test that adds the variance over runs to that over blocks of test rows; gives p.

    Two runs have about `training_share` of their training rows in common. `inflation` multiplies the blocks'
    variance.
    """
    return _satterthwaite_p_value(
        by_run.mean(), [(by_run, 1 / len(by_run) + training_share), (by_block, inflation / len(by_block))]
    )


def holm_correction(p: np.ndarray, family_size: int) -> np.ndarray:
    """Holm-Bonferroni adjusted p-values, where these are some of `family_size` comparisons."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * (family_size - np.arange(len(p)))), 1)
    return adjusted


def mean_ranks(utilities: np.ndarray) -> np.ndarray:
    """Each column's mean rank over the rows: 1 is the highest, and ties get their average rank."""
    ranks = np.empty(utilities.shape)
    for index, row in enumerate(-utilities.round(_DECIMALS)):
        ordered = np.sort(row)
        ranks[index] = (
            np.searchsorted(ordered, row, "left") + np.searchsorted(ordered, row, "right") + 1
        ) / 2
    return ranks.mean(0)


def _signed_rank_means(differences: np.ndarray) -> np.ndarray:
    """Two pipelines' mean ranks, with each data set weighted by its rank in Wilcoxon's statistic."""
    from scipy.stats import rankdata

    untied = differences[differences != 0]
    first_loses = np.average(untied < 0, weights=rankdata(np.abs(untied))) if len(untied) else 0.5
    return np.array([1 + first_loses, 2 - first_loses])


@dataclass(frozen=True)
class SignificanceTest:
    """A significance test of pipelines, whose `means` on one metric are given.

    Without a `baseline` index, the best is tested against the others. With an `ideal`, the nearest is best.
    `guessing_p` [pipelines] holds the adjusted p-values against guessing, if the metric judges predictions.
    """

    metric: str
    higher_is_better: bool
    labels: tuple[str, ...]
    means: np.ndarray
    baseline: int | None
    ideal: float | None = None
    guessing_p: np.ndarray | None = None

    def test_folds(self, scores: np.ndarray, test_over_train: float) -> SignificanceResult:
        """Corrected resampled t-test on `scores` of shape [folds, pipelines]."""
        utilities = self._linear_utilities(scores)

        def p_value(challenger: int, reference: int) -> float:
            return corrected_t_test(utilities[:, challenger] - utilities[:, reference], test_over_train)

        return self._test_one_data_set(
            "corrected resampled t-test", scores, p_value if len(scores) > 1 else None
        )

    def test_runs_and_rows(
        self, by_run: np.ndarray, by_block: np.ndarray, training_share: float, inflation: float = 1.0
    ) -> SignificanceResult:
        """Paired t-test for one split a run, on scores [runs, pipelines] and [blocks of rows, pipelines]."""
        utilities = self._linear_utilities(by_run), self._linear_utilities(by_block)

        def p_value(challenger: int, reference: int) -> float:
            runs, blocks = (values[:, challenger] - values[:, reference] for values in utilities)
            return runs_and_rows_t_test(runs, blocks, training_share, inflation)

        return self._test_one_data_set(
            "paired t-test of runs and rows", by_run, p_value if len(by_block) > 1 else None
        )

    def _test_one_data_set(
        self, test: str, scores: np.ndarray, p_value: Callable[[int, int], float] | None
    ) -> SignificanceResult:
        """Test each pipeline against the baseline. `p_value` is None where the rows are too few."""
        ranks = mean_ranks(self._utilities(self.means)[None])
        reference = self._baseline_index(ranks)
        utilities = self._linear_utilities(scores)
        if p_value is None or not len(scores):
            sentence = f"The test rows are too few to compare {self.metric}; use `cv=`, or more rows."
            ranking = self._ranking(utilities, ranks, reference, [None] * len(ranks))
            return SignificanceResult(test, self.labels[reference], ranking, sentence)
        p_values = np.array([p_value(challenger, reference) for challenger in range(len(self.labels))])
        # Folds can lean one way and the pooled figure the other, which is no ground for a claim.
        fold_signs = np.sign((utilities - utilities[:, [reference]]).mean(0))
        p_values[fold_signs != np.sign(ranks[reference] - ranks)] = 1
        return self._result(test, utilities, ranks, reference, self._adjusted(p_values, reference))

    def test_data_sets(self, scores: np.ndarray) -> SignificanceResult:
        """Wilcoxon's test for two pipelines, else Friedman's, on `scores` of shape [data sets, pipelines]."""
        from scipy import stats

        utilities = self._utilities(scores).round(_DECIMALS)
        n_sets, n_pipelines = utilities.shape
        standard_error = np.sqrt(n_pipelines * (n_pipelines + 1) / (6 * n_sets))
        all_tied = bool((utilities == utilities[:, :1]).all())
        if n_pipelines == 2:
            test, overall_p = "Wilcoxon signed-rank test", None
            # Rounded, or differences that are equal would be ranked by their rounding errors.
            differences = (utilities[:, 0] - utilities[:, 1]).round(_DECIMALS)
            ranks = _signed_rank_means(differences)
            reference = self._baseline_index(ranks)
            p_values = np.full(2, 1.0 if all_tied else stats.wilcoxon(differences).pvalue)
        else:
            test, overall_p = "Friedman test with Holm's correction", 1.0
            if not all_tied:
                overall_p = float(stats.friedmanchisquare(*utilities.T).pvalue)
            ranks = mean_ranks(utilities)
            reference = self._baseline_index(ranks)
            p_values = 2 * stats.norm.sf(np.abs(ranks - ranks[reference]) / standard_error)
        p_values = np.maximum(self._adjusted(p_values, reference), overall_p or 0.0)
        result = self._result(test, utilities, ranks, reference, p_values, f" across {n_sets} data sets")
        critical = float(
            stats.studentized_range.ppf(1 - ALPHA, n_pipelines, np.inf) / np.sqrt(2) * standard_error
        )
        return replace(result, overall_p=overall_p, critical_difference=critical)

    def _utilities(self, scores: np.ndarray) -> np.ndarray:
        """The scores on a scale where higher is better."""
        if self.ideal is not None:
            return -np.abs(scores - self.ideal)
        return scores if self.higher_is_better else -scores

    def _linear_utilities(self, scores: np.ndarray) -> np.ndarray:
        """Utilities of parts of the rows [parts, pipelines], whose mean is the utility of the mean.

        A part's own distance from an ideal is mostly its noise, so it is signed by the side of the mean.
        """
        if self.ideal is None:
            return self._utilities(scores)
        return (scores - self.ideal) * np.where(self.means > self.ideal, -1, 1)

    def _baseline_index(self, ranks: np.ndarray) -> int:
        return int(ranks.argmin()) if self.baseline is None else self.baseline

    def _adjusted(self, p_values: np.ndarray, reference: int) -> np.ndarray:
        """The p-values against the baseline with Holm's correction; the baseline's own is 1."""
        n_pipelines = len(self.labels)
        others = np.arange(n_pipelines) != reference
        # Picking the best after the fact has, in effect, compared every pair.
        family_size = n_pipelines * (n_pipelines - 1) // 2 if self.baseline is None else n_pipelines - 1
        adjusted = np.ones(n_pipelines)
        adjusted[others] = holm_correction(p_values[others], family_size)
        return adjusted

    def _result(
        self,
        test: str,
        utilities: np.ndarray,
        ranks: np.ndarray,
        reference: int,
        p_values: np.ndarray,
        scope: str = "",
    ) -> SignificanceResult:
        """The verdict from the adjusted `p_values`.

        To be better, a pipeline must both lead and beat guessing. A lead that fails the second test gets that
        test's p-value.
        """
        differs = p_values < ALPHA
        if self.guessing_p is not None:
            leaders_p = np.where(ranks < ranks[reference], self.guessing_p, self.guessing_p[reference])
            p_values = np.where(differs & (leaders_p >= ALPHA), leaders_p, p_values)
        shown = [None if index == reference else p for index, p in enumerate(p_values.tolist())]
        ranking = self._ranking(utilities, ranks, reference, shown)
        sentence = f"On {self.metric}{scope}, {self._conclusion(ranking, reference, differs)}."
        return SignificanceResult(test, self.labels[reference], ranking, sentence)

    def _ranking(
        self, utilities: np.ndarray, ranks: np.ndarray, reference: int, p_values: Sequence[float | None]
    ) -> tuple[RankingEntry, ...]:
        """Each pipeline's entry."""
        differences = utilities - utilities[:, [reference]]
        wins, losses = (differences > _TIE_TOLERANCE).sum(0), (differences < -_TIE_TOLERANCE).sum(0)
        return tuple(
            RankingEntry(
                label,
                float(self.means[index]),
                float(ranks[index]),
                int(wins[index]),
                int(len(utilities) - wins[index] - losses[index]),
                int(losses[index]),
                p_values[index],
            )
            for index, label in enumerate(self.labels)
        )

    def _conclusion(self, ranking: tuple[RankingEntry, ...], reference: int, differs: np.ndarray) -> str:
        """Which pipelines are better than the baseline, worse, or not told apart."""
        better: list[str] = []
        worse: list[str] = []
        alike: list[str] = []
        by_chance: list[str] = []
        for entry, differing in zip(ranking, differs, strict=True):
            if entry.p is None:
                continue
            if entry.p >= ALPHA:
                (by_chance if differing else alike).append(entry.label)
            else:
                (better if entry.rank < ranking[reference].rank else worse).append(entry.label)
        baseline = _format_labels([self.labels[reference]])
        clauses = []
        if self.guessing_p is not None and (self.guessing_p >= ALPHA).all():
            clauses, alike, by_chance = ["nothing beats guessing"], alike + by_chance, []
        if better:
            clauses.append(
                f"{_format_labels(better)} {'is' if len(better) == 1 else 'are'} better than {baseline}"
            )
        if worse:
            clauses.append(f"{baseline} is better than {_format_labels(worse)}")
        if alike:
            clauses.append(
                f"there is no detectable difference between {baseline} and {_format_labels(alike, 'or')}"
            )
        if by_chance:
            clauses.append(
                f"{baseline} differs from {_format_labels(by_chance)}, but the leader does not beat guessing"
            )
        return "; ".join(clauses)


def _format_labels(labels: list[str], conjunction: str = "and") -> str:
    """Labels as a list in a sentence, cut short after six."""
    names = [f"`{label}`" for label in labels[:6]] + ([f"{len(labels) - 6} more"] if labels[6:] else [])
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if names[1:] else names[0]
