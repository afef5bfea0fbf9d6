"""Whether pipelines differ by more than chance, on one data set or across several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

ALPHA = 0.05
_TIE = 1e-9


@dataclass(frozen=True)
class Standing:
    """One pipeline against the baseline. `p` is adjusted for the number of comparisons.

    Wins, ties and losses count folds on one data set, and data sets across several.
    """

    label: str
    mean: float
    rank: float
    wins: int
    ties: int
    losses: int
    p: float | None


@dataclass(frozen=True)
class Verdict:
    """`standings` are in the order written. `overall_p` is Friedman's; `critical_difference` is Nemenyi's."""

    test: str
    baseline: str
    standings: tuple[Standing, ...]
    sentence: str
    overall_p: float | None = None
    critical_difference: float | None = None


def _two_sided(mean: float, parts: Sequence[tuple[np.ndarray, float]]) -> float:
    """A t-test whose variance is a weighted sum of samples' variances, on Satterthwaite's degrees."""
    from scipy.special import stdtr

    shares = [(weight * sample.var(ddof=1), len(sample) - 1) for sample, weight in parts if len(sample) > 1]
    variance = sum(share for share, _ in shares)
    if variance < _TIE**2:
        return 1.0 if abs(mean) < _TIE else 0.0
    degrees = variance**2 / sum(share**2 / own for share, own in shares)
    return float(2 * stdtr(degrees, -abs(mean) / np.sqrt(variance)))


def corrected_t(differences: np.ndarray, test_over_train: float) -> float:
    """The p of Nadeau and Bengio's t-test, which allows for training sets that overlap."""
    return _two_sided(differences.mean(), [(differences, 1 / len(differences) + test_over_train)])


def runs_and_rows_t(by_run: np.ndarray, by_block: np.ndarray, training_share: float) -> float:
    """The p of a t-test that measures the luck of the training rows over runs, and of the test rows over
    blocks of them. Two runs have about `training_share` of their training rows in common.
    """
    return _two_sided(
        by_run.mean(), [(by_run, 1 / len(by_run) + training_share), (by_block, 1 / len(by_block))]
    )


def holm(p: np.ndarray, family: int) -> np.ndarray:
    """Holm's adjustment, where these are some of `family` comparisons."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * (family - np.arange(len(p)))), 1)
    return adjusted


def mean_ranks(merits: np.ndarray) -> np.ndarray:
    """Each column's mean rank over the rows: 1 is the best, and ties share."""
    ranks = np.empty(merits.shape)
    for at, row in enumerate(-merits.round(9)):
        ordered = np.sort(row)
        ranks[at] = (np.searchsorted(ordered, row, "left") + np.searchsorted(ordered, row, "right") + 1) / 2
    return ranks.mean(0)


@dataclass(frozen=True)
class Contest:
    """Pipelines' `means` on one metric. Without a `baseline`, the best is tested against the others."""

    metric: str
    higher_is_better: bool
    labels: tuple[str, ...]
    means: np.ndarray
    baseline: int | None

    def on_folds(self, scores: np.ndarray, test_over_train: float) -> Verdict:
        """`scores` has a row for each fold, and a column for each pipeline."""

        def p(rival: int, base: int) -> float:
            return corrected_t(scores[:, rival] - scores[:, base], test_over_train)

        return self._on_one_set("corrected resampled t-test", scores, p if len(scores) > 1 else None)

    def on_runs_and_rows(self, by_run: np.ndarray, by_block: np.ndarray, training_share: float) -> Verdict:
        """For one split a run. `by_block` has a row for each block of test rows, averaged over the runs."""

        def p(rival: int, base: int) -> float:
            runs, blocks = (scores[:, rival] - scores[:, base] for scores in (by_run, by_block))
            return runs_and_rows_t(runs, blocks, training_share)

        return self._on_one_set("paired t-test of runs and rows", by_run, p if len(by_block) > 1 else None)

    def _on_one_set(self, test: str, scores: np.ndarray, p: Callable[[int, int], float] | None) -> Verdict:
        merits = self._merits(scores)
        ranks = mean_ranks(self._merits(self.means)[None])
        base = self._base(ranks)
        if p is None or not len(scores):
            sentence = f"The test rows are too few to compare {self.metric}; use `cv=`, or more rows."
            return Verdict(test, self.labels[base], self._standings(merits, ranks, base, None), sentence)
        raw = np.array([p(rival, base) for rival in range(len(self.labels))])
        # Folds can lean one way and the pooled figure the other, which is no ground for a claim.
        raw[np.sign((merits - merits[:, [base]]).mean(0)) != np.sign(ranks[base] - ranks)] = 1
        standings = self._standings(merits, ranks, base, raw)
        return Verdict(test, self.labels[base], standings, self._sentence(standings, base, ""))

    def on_data_sets(self, scores: np.ndarray) -> Verdict:
        """`scores` has a row for each data set, and a column for each pipeline."""
        from scipy import stats

        merits = self._merits(scores).round(9)
        sets, rivals = merits.shape
        ranks = mean_ranks(merits)
        base = self._base(ranks)
        spread = np.sqrt(rivals * (rivals + 1) / (6 * sets))
        all_tied = bool((merits == merits[:, :1]).all())
        if rivals == 2:
            test, overall = "Wilcoxon signed-rank test", None
            raw = np.full(2, 1.0 if all_tied else stats.wilcoxon(merits[:, 0] - merits[:, 1]).pvalue)
        else:
            test, overall = "Friedman test with Holm's correction", 1.0
            if not all_tied:
                overall = float(stats.friedmanchisquare(*merits.T).pvalue)
            raw = 2 * stats.norm.sf(np.abs(ranks - ranks[base]) / spread)
        standings = self._standings(merits, ranks, base, raw, least_p=overall or 0.0)
        critical = float(stats.studentized_range.ppf(1 - ALPHA, rivals, np.inf) / np.sqrt(2) * spread)
        sentence = self._sentence(standings, base, f" across {sets} data sets")
        return Verdict(test, self.labels[base], standings, sentence, overall, critical)

    def _merits(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.higher_is_better else -scores

    def _base(self, ranks: np.ndarray) -> int:
        return int(ranks.argmin()) if self.baseline is None else self.baseline

    def _standings(
        self, merits: np.ndarray, ranks: np.ndarray, base: int, raw: np.ndarray | None, least_p: float = 0.0
    ) -> tuple[Standing, ...]:
        rivals = len(self.labels)
        others = np.arange(rivals) != base
        p = np.zeros(rivals)
        if raw is not None:
            # Picking the best after the fact has, in effect, compared every pair.
            p[others] = holm(raw[others], rivals * (rivals - 1) // 2 if self.baseline is None else rivals - 1)
        differences = merits - merits[:, [base]]
        wins, losses = (differences > _TIE).sum(0), (differences < -_TIE).sum(0)
        return tuple(
            Standing(
                label,
                float(self.means[at]),
                float(ranks[at]),
                int(wins[at]),
                int(len(merits) - wins[at] - losses[at]),
                int(losses[at]),
                max(float(p[at]), least_p) if raw is not None and others[at] else None,
            )
            for at, label in enumerate(self.labels)
        )

    def _sentence(self, standings: tuple[Standing, ...], base: int, scope: str) -> str:
        better: list[str] = []
        worse: list[str] = []
        alike: list[str] = []
        for standing in standings:
            if standing.p is not None:
                side = better if standing.rank < standings[base].rank else worse
                (side if standing.p < ALPHA and standing.rank != standings[base].rank else alike).append(
                    standing.label
                )
        baseline = _joined([self.labels[base]])
        clauses = []
        if better:
            clauses.append(f"{_joined(better)} {'is' if len(better) == 1 else 'are'} better than {baseline}")
        if worse:
            clauses.append(f"{baseline} is better than {_joined(worse)}")
        if alike:
            clauses.append(f"there is no detectable difference between {baseline} and {_joined(alike, 'or')}")
        return f"On {self.metric}{scope}, {'; '.join(clauses)}."


def _joined(labels: list[str], word: str = "and") -> str:
    names = [f"`{label}`" for label in labels[:6]] + ([f"{len(labels) - 6} more"] if labels[6:] else [])
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if names[1:] else names[0]
